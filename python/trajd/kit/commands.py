"""What each command of trajkit does with its arguments. Only those that need PyTorch or Matplotlib load them."""

import json
from argparse import Namespace

from trajd.data.argoverse import read_scenario
from trajd.data.files import InputError, note
from trajd.data.recording import read_recording, scene_requests
from trajd.kit.daemon import asks_for_private_daemon, connector
from trajd.kit.formula import MODELS, write_formula_model
from trajd.native import NotInstalled


def convert_checkpoint(arguments: Namespace) -> None:
    from trajd.kit.convert import convert

    name = arguments.name or arguments.checkpoint.stem
    convert(
        arguments.checkpoint,
        arguments.output,
        name,
        arguments.notice,
        arguments.step_seconds,
        arguments.max_speed,
        arguments.hyper,
        arguments.prefix,
    )


def verify_daemon(arguments: Namespace) -> None:
    from trajd.kit.verify import choose_scene, verify
    from trajd.kit.verify_report import report_json, report_text
    from trajd.qcnet.network import QCNet

    if arguments.connect is not None and arguments.set:
        raise InputError("--set is for a private daemon, and does not go with --connect")
    network = QCNet.load(arguments.model_file)
    scene = choose_scene(network, arguments.scene, arguments.frame)
    arguments.model = arguments.model_file if arguments.connect is None else None
    with connector(arguments, arguments.connect) as connect:
        result = verify(network, arguments.model_file, scene, connect)
    print(json.dumps(report_json(result), indent=2, allow_nan=False) if arguments.json else report_text(result))
    if not result.passed:
        raise InputError(f"{arguments.model_file} is not verified: {result.reason}")


def formula_weights(arguments: Namespace) -> None:
    write_formula_model(arguments.output, MODELS[arguments.model], arguments.model)


def plot_replay(arguments: Namespace) -> None:
    from trajd.plot.output import choose_snapshots, full_ids, write_picture
    from trajd.plot.replay import forecasts_from_daemon, forecasts_from_file, note_missing_forecasts, snapshots_of

    is_folder = arguments.recording.is_dir()
    requests = (
        list(scene_requests(read_scenario(arguments.recording))) if is_folder else read_recording(arguments.recording)
    )
    snapshots = choose_snapshots(snapshots_of(requests), arguments.output, arguments.frame, arguments.last_frame)
    if (arguments.forecasts or arguments.no_forecasts) and asks_for_private_daemon(arguments):
        raise InputError("--model and --set are for a private daemon, and do not go with --forecasts or --no-forecasts")
    if arguments.forecasts:
        snapshots = forecasts_from_file(snapshots, arguments.forecasts)
    elif not arguments.no_forecasts:
        try:
            with connector(arguments, arguments.connect or None) as connect:
                snapshots = forecasts_from_daemon(snapshots, requests, connect)
        except NotInstalled as error:
            if asks_for_private_daemon(arguments):
                raise
            note(f"drawing no forecasts, since {error}")
    chosen = full_ids(snapshots, arguments.agent)
    write_picture(arguments.output, arguments.recording.resolve().stem, snapshots, chosen, arguments.width)
    note_missing_forecasts(snapshots, chosen)
