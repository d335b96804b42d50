"""The build itself, in scratch folders. Small shell scripts stand in for compilers, Pythons and apt-get."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, run

pytestmark = pytest.mark.slow

# What an outer make, or the caller's shell, would otherwise pass on.
INHERITED = {"MAKEFLAGS", "MAKELEVEL", "MFLAGS", "CI", "SANITIZE", "CC", "CXX", "CFLAGS", "CPPFLAGS", "LDFLAGS"}
INHERITED |= {"CUDA_ARCHS", "CUDA_HOST_CXX", "HOST_PYTHON", "INSTALL_PACKAGES", "PYTEST_FLAGS", "TORCH_INDEX"}

WRITES_ITS_OUTPUT = 'while [ $# -gt 1 ]; do [ "$1" != -o ] || : >"$2"; shift; done'
LISTS_ITS_GPUS = '[ "$1" != --list-gpu-code ] || { echo sm_90; exit; }\n'


class Scratch:
    """Runs make with a build folder of its own, which needs no Debian package unless a test names one."""

    def __init__(self, folder):
        self.folder, self.build = folder, folder / "build"
        groups = ("build", "check", "cuda", "daemon", "emulator", "ros2", "python")
        self.settings = [f"BUILD={self.build}", f"COMMON={self.build}", "NVCC=", *(f"PACKAGES_{g}=" for g in groups)]
        self.environment = {key: value for key, value in os.environ.items() if key not in INHERITED}
        self.environment["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"

    def program(self, name, script):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def make(self, *arguments, status=0, cwd=ROOT):
        return run("make", *self.settings, *arguments, status=status, cwd=cwd, env=self.environment)

    def made(self, *arguments):
        """What make would compile and link, as sets of files by the word that it prints before each."""
        found = {}
        for line in self.make("--dry-run", *arguments).stdout.splitlines():
            if line.startswith(('echo "CC ', 'echo "CXX ', 'echo "NVCC ', 'echo "LINK ')):
                word, file = shlex.split(line)[1].split()
                found.setdefault(word, set()).add(file)
        return found


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)


# ---- Flags ----


def test_a_sanitizer_reaches_an_object_that_is_already_built(scratch):
    target = scratch.build / "obj/base/text.o"
    for settings, instrumented in (([], False), (["SANITIZE=address"], True), ([], False)):
        scratch.make(target, *settings)
        assert ("__asan" in run("nm", target).stdout) == instrumented
        scratch.make("--question", target, *settings)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Every kind of program, built by stand-ins, and what the first build made."""
    scratch = Scratch(tmp_path_factory.mktemp("built"))
    compiler = scratch.program("compiler", LISTS_ITS_GPUS + WRITES_ITS_OUTPUT)
    suites = ("kernels", "core", "daemon", "server", "client", "soak", "install", "trajd-probed", "cuda/backend")
    scratch.settings += [f"CC={compiler}", f"CXX={compiler}", f"NVCC={compiler}", "OBJCOPY=true"]
    scratch.settings += ["CPPFLAGS=-DQUOTED='\"a, b\"'", "c-programs", "bench-programs"]
    scratch.settings += [scratch.build / "tests" / each for each in (*suites, "cuda/libtrajd-cuda.so")]
    everything = scratch.made()
    scratch.make()
    return scratch, everything


@pytest.mark.parametrize(
    ("setting", "compilers"),
    [
        ("PREFIX=/elsewhere", []),
        ("CC=compiler", ["CC"]),
        ("CFLAGS=-O2", ["CC"]),
        ("CPPFLAGS=", ["CC"]),
        ("SANITIZE=address", ["CC"]),
        ("CXX=compiler", ["CXX"]),
        ("CUDA_ARCHS=87", ["NVCC"]),
        ("CUDA_HOST_CXX=g++-12", ["NVCC"]),
        ("CI=1", ["CC", "CXX", "NVCC"]),
    ],
)
def test_a_setting_recompiles_what_it_affects_and_nothing_else(built, setting, compilers):
    scratch, everything = built
    again = scratch.made(setting)
    assert bool(again.pop("LINK", None)) == bool(compilers)
    assert again == {each: everything[each] for each in compilers}
    assert scratch.made() == {}


def test_link_flags_link_every_c_program_again(built):
    scratch, everything = built
    programs = {each for each in everything["LINK"] if not each.endswith((".a", "libtrajd-cuda.so"))}
    assert scratch.made("LDFLAGS=-s") == {"LINK": programs}


def test_the_flags_of_one_file_recompile_that_file(built):
    scratch, _ = built
    assert scratch.made("SET_FLAGS_portable=-O1")["CC"] == {"kernels/cpu/sets/portable.c"}


def checkout_without(scratch, *names):
    """A checkout in which make can write. The C sources are copies, and the rest is links."""
    folder = scratch.folder / "checkout"
    folder.mkdir()
    for each in ROOT.iterdir():
        if each.is_dir() and each.name in ("base", "daemon", "kernels", "client", "bench", "examples"):
            shutil.copytree(each, folder / each.name)
        elif each.name not in names:
            (folder / each.name).symlink_to(each)
    return folder


def test_the_compilation_database_compiles(scratch):
    checkout = checkout_without(scratch, "compile_commands.json")
    scratch.make("compile_commands.json", cwd=checkout)
    entries = {each["file"]: each for each in json.loads((checkout / "compile_commands.json").read_text())}
    assert set(entries) >= {str(each.relative_to(checkout)) for each in checkout.glob("daemon/**/*.c")}
    assert "-O3" in entries["kernels/cpu/sets/portable.c"]["command"].split()
    main = entries["daemon/main.c"]  # It needs the quoted version number.
    (scratch.build / "obj/daemon").mkdir(parents=True)
    run(*shlex.split(main["command"]), cwd=main["directory"])
    assert (scratch.build / "obj/daemon/main.o").exists()


# ---- Tools that do not fit ----


def test_an_old_python_is_explained(scratch):
    pretend = "import sys; sys.version_info = (3, 8, 10); exec(sys.argv[1])"
    scratch.program("python3", f'case $1 in -V) echo Python 3.8.10;; -c) {sys.executable} -c "{pretend}" "$2";; esac')
    said = scratch.make(scratch.build / "bin/trajkit", status=2).stderr
    assert all(each in said for each in ("3.10 or later", "Python 3.8.10", "HOST_PYTHON=", "make c-programs"))
    assert not (scratch.build / "venv").exists()
    assert "python" not in scratch.make("--dry-run", "c-programs").stdout.replace(str(scratch.folder), "")


def test_a_python_that_cannot_make_an_environment_leaves_none(scratch):
    python = scratch.program("no-venv", '[ "$1" = -c ] || { mkdir -p "$4/bin"; exit 1; }')
    said = scratch.make(scratch.build / "bin/trajkit", f"HOST_PYTHON={python}", status=2).stderr
    assert f"{python} could not make a virtual environment" in said
    assert not (scratch.build / "venv").exists()


def test_another_python_replaces_a_broken_environment_and_pip_can_be_forbidden(scratch):
    scratch.program("python3", "exit 1")
    scratch.program("build/venv/bin/python", "exit 1")
    settings = (f"HOST_PYTHON={sys.executable}", "INSTALL_PACKAGES=no")
    said = scratch.make(scratch.build / "bin/trajkit", *settings, status=2).stderr
    python = scratch.build / "venv/bin/python"
    assert f"trajd is missing or out of date. Run: {python} -m pip install --editable ." in said
    installed = run(python, "-m", "pip", "list", cwd=scratch.folder).stdout
    assert "pip" in installed and "trajd" not in installed


def test_an_nvcc_that_refuses_the_hosts_gcc_is_explained(scratch):
    refusal = "unsupported GNU version! gcc versions later than 12 are not supported!"
    refuses = f'[ "$1" = -ccbin=g++-12 ] || {{ echo "{refusal}" >&2; exit 1; }}\n'
    nvcc = f"NVCC={scratch.program('nvcc', LISTS_ITS_GPUS + refuses + WRITES_ITS_OUTPUT)}"
    library = scratch.build / "lib/libtrajd-cuda.so"
    said = scratch.make(library, nvcc, status=2).stderr
    assert said.count(refusal) == 1 and "make CUDA_HOST_CXX=g++-12" in said and "make NVCC=\n" in said
    assert not (scratch.build / "obj").exists()
    scratch.make(library, nvcc, "CUDA_HOST_CXX=g++-12")
    assert library.exists()


# ---- Installing packages ----


def test_apt_can_be_forbidden(scratch):
    calls = scratch.folder / "calls"
    scratch.program("dpkg-query", 'case "$*" in *present) echo installed;; *) exit 1;; esac')
    scratch.program("apt-get", f'echo "$@" >>{calls}')
    scratch.program("id", "echo 0")
    wanted = (scratch.build / "packages/build", "PACKAGES_build=present absent")
    assert "apt-get install absent\n" in scratch.make(*wanted, "INSTALL_PACKAGES=no", status=2).stderr
    assert not calls.exists()
    scratch.make(*wanted)
    assert calls.read_text().endswith("install --no-install-recommends absent\n")


@pytest.mark.parametrize("reachable", [True, False])
def test_pytorch_is_installed_whether_or_not_its_cpu_build_is_offered(scratch, reachable):
    calls = scratch.folder / "calls"
    answer = f'case "$*" in *--index-url*) exit {int(not reachable)};; esac'
    scratch.program("build/venv/bin/python", f'case "$*" in *" install "*) echo "$@" >>{calls};; esac\n{answer}')
    said = scratch.make("torch").stderr
    installs = calls.read_text().splitlines()
    _, cpu_build, extra = (each for each in installs if not each.endswith("--editable .[sumo]"))
    assert len(installs) == 4
    assert "--retries 0" in cpu_build and "/whl/cpu torch>=" in cpu_build
    assert extra.endswith("--editable .[torch]")
    assert ("several GB" in said) != reachable


# ---- A shell in which ROS 2 is sourced ----


@pytest.fixture
def ros(scratch):
    """PYTHONPATH has a pytest plug-in, a numpy and a pip that fail when they are imported."""
    folder = scratch.folder / "ros"
    metadata = folder / "launch_testing-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: launch_testing\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\nlaunch_testing = launch_testing\n")
    for module in ("launch_testing", "numpy", "pip"):
        (folder / f"{module}.py").write_text(f"raise SystemExit('the {module} of ROS was loaded')\n")
    scratch.environment["PYTHONPATH"] = str(folder)
    bare = subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, env=scratch.environment, capture_output=True)
    assert b"the launch_testing of ROS was loaded" in bare.stderr
    return scratch


def test_ros_does_not_reach_pip_pytest_or_trajkit(ros):
    ros.make(f"VENV={sys.prefix}", "--eval", "pip-version: ; $(pip) --version", "pip-version")
    by_hand = (sys.executable, "-m", "pytest", "tests/e2e/test_commands.py::test_the_version")
    assert "1 passed" in run(*by_hand, cwd=ROOT, env=ros.environment).stdout
    assert run(BUILD / "bin/trajkit", "--version", env=ros.environment).stdout.startswith("trajkit ")


def test_a_new_file_of_tests_is_run(ros):
    checkout = checkout_without(ros, "tests")
    (checkout / "tests/new").mkdir(parents=True)
    header = "import numpy\nimport pytest\n\n"
    tests = "def test_quick(): assert numpy.e > 2\n\n@pytest.mark.slow\ndef test_slow(): assert numpy.pi > 3\n"
    (checkout / "tests/new/test_plain.py").write_text(header + tests)
    (checkout / "tests/new/test_heavy.py").write_text(f"{header}pytestmark = pytest.mark.torch\n{tests}")
    ready = (f"PYTHON={sys.executable}", "PYTHON_TESTS_NEED=", "E2E=", "python_extra=", "PYTEST_FLAGS=-rp")

    def passed(target):
        lines = ros.make(target, *ready, cwd=checkout).stdout.splitlines()
        return [line.rsplit("/", 1)[1] for line in lines if line.startswith("PASSED")]

    assert passed("check-python") == ["test_plain.py::test_quick"]
    assert passed("test-python") == ["test_plain.py::test_quick", "test_plain.py::test_slow"]
    assert passed("test-torch") == ["test_heavy.py::test_quick", "test_heavy.py::test_slow"]
