"""The package, installed as users install it, runs the main job outside the checkout, on old and new protobuf."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from harness import BUILD, JUNCTION, ROOT, run

# 4.21.0 was withdrawn, and protobuf 4 itself cannot be imported on Python 3.14.
OLDEST_PROTOBUF = "4.21.1" if sys.version_info < (3, 14) else "5.27.0"
ROAD = ROOT / "tests/install/cmake/road.osm"
TRACKS = "track_id,type,time_s,x,y\n1,car,0,1,0\n1,car,0.1,2,0\n1,car,0.2,3,0\n"


def pip(*arguments, **options):
    return run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The URL of a commit of the working tree's files, without what is generated."""
    folder = tmp_path_factory.mktemp("repository") / "trajd"
    generated = shutil.ignore_patterns(".*", "build", "__pycache__", "*_pb2.py*")
    shutil.copytree(ROOT, folder, ignore=generated, symlinks=True)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "Test"]):
        run(
            *git,
            *command,
            cwd=folder,
            env={key: each for key, each in os.environ.items() if not key.startswith("GIT_")},
        )
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It starts out empty, so a dependency that is not declared is missed."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


class Installation:
    """Runs the environment's programs in a scratch folder, with no other trajd in reach."""

    def __init__(self, environment, folder):
        self.environment, self.folder = environment, folder
        shutil.copytree(JUNCTION, folder / "scene")
        shutil.copy(ROOT / "examples/forecast.py", folder)
        (folder / "tracks.csv").write_text(TRACKS)

    def install(self, *arguments, **variables):
        python = self.environment / "bin/python"
        pip("--python", python, "uninstall", "--yes", "trajd", "protobuf")
        pip("--python", python, "install", "--no-compile", *arguments, env={**os.environ, **variables})
        (self.package,) = self.environment.glob("lib/*/site-packages/trajd")

    def run(self, program, *arguments, **options):
        variables = {**os.environ, "PATH": str(self.environment / "bin"), "PYTHONPATH": ""}
        return run(self.environment / "bin" / program, *arguments, cwd=self.folder, env=variables, **options)

    def protobuf(self):
        return self.run("python", "-c", "import google.protobuf as p; print(p.__version__)").stdout.strip()

    def forecast_alone(self):
        assert self.run("python", "forecast.py").stdout.count("car ends at") == 6
        self.run("trajkit", "import", "tracks.csv", "--map", ROAD, "-o", "road.rec")


@pytest.fixture
def there(environment, tmp_path):
    return Installation(environment, tmp_path)


def test_the_wheel_runs_the_main_job_on_its_own_libraries(there):
    (wheel,) = BUILD.glob("dist/trajd-*-py3-none-manylinux*.whl")
    there.install(wheel, f"protobuf=={OLDEST_PROTOBUF}")
    assert there.protobuf() == OLDEST_PROTOBUF and (there.package / "py.typed").exists()
    there.forecast_alone()
    scored = json.loads(there.run("trajkit", "eval", "scene", "--set=backend=cpu", "--json").stdout)["scored"]
    assert scored["tracks"] == 4 and scored["minFDE6"] < scored["constant_velocity"]["minFDE6"]
    assert "private daemon" in there.run("trajkit", "plot", "road.rec", "-o", "out.png").stderr
    assert (there.folder / "out.png").read_bytes().startswith(b"\x89PNG")
    assert "needs PyTorch" in there.run("trajkit", "verify", "any.safetensors", status=1).stderr

    # What manylinux says that every system has.
    usual = ("libc.", "libm.", "libdl.", "libpthread.", "libstdc++.", "libgcc_s.", "libexpat.", "libz.", "/lib")
    for file in (there.package / "_native/bin/trajd", *there.package.glob("_native/lib/*")):
        for line in run("ldd", file).stdout.splitlines():
            assert "/trajd.libs/" in line or line.strip().startswith((*usual, "linux-vdso")), line

    names = [Path(each) for each in zipfile.ZipFile(wheel).namelist() if not each.endswith("/")]
    licences = {each.name for each in names if "bundled" in each.parts}
    assert {"README", "libsodium23.copyright", "libyaml-0-2.copyright", "LGPL-2.1"} <= licences
    assert sum(each.endswith(".copyright") for each in licences) == sum("trajd.libs" in each.parts for each in names)


def test_a_git_install_without_the_builds_packages_is_a_client_that_says_so(there, repository, starter, tmp_path):
    """The stand-ins make a Debian without the headers of libuv, on which nothing may be installed."""
    tools = {
        "dpkg-query": 'case "$*" in *libuv1-dev*) exit 1;; esac; printf installed',
        "apt-get": f"touch {tmp_path}/installed",
        "sudo": f"touch {tmp_path}/installed",
    }
    (tmp_path / "tools").mkdir()
    for name, script in tools.items():
        (tmp_path / "tools" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "tools" / name).chmod(0o755)
    there.install(repository, PATH=f"{tmp_path}/tools:{os.environ['PATH']}")
    assert not (tmp_path / "installed").exists() and int(there.protobuf().split(".")[0]) >= 7
    assert there.run("python", "forecast.py", starter.address).stdout.count("car ends at") == 6
    said = there.run("trajkit", "eval", "scene", "--set=backend=cpu", status=1).stderr
    assert "no daemon to run" in said and "apt-get install libuv1-dev. Then install it again" in said


@pytest.mark.slow
def test_a_git_install_builds_the_daemon(there, repository):
    there.install(repository)
    there.forecast_alone()
    assert (there.package / "_native/bin/trajd").is_file() and not list(there.package.glob("_native/no-*"))
