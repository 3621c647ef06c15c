"""Runs an exported graph as a robot would, with onnxruntime alone."""

import json

import numpy as np
import onnxruntime


class Robot:
    def __init__(self, model, lanes=1):
        self.session = onnxruntime.InferenceSession(model)
        self.metadata = self.session.get_modelmeta().custom_metadata_map
        self.shapes = {each.name: each.shape[1:] for each in self.session.get_inputs()}
        self.memory = np.zeros((lanes, *self.shapes["memory"]), np.float32)

    def run(self, inputs):
        found = self.session.run(None, {name: np.array(values, np.float32) for name, values in inputs.items()})
        return dict(zip([each.name for each in self.session.get_outputs()], found, strict=True))

    def step(self, sensors, mask=None):
        inputs = {f"obs.{name}": values for name, values in sensors.items()} | {"memory": self.memory}
        outputs = self.run(inputs | ({} if mask is None else {"action_mask": mask}))
        self.memory = outputs["next_memory"]
        return outputs

    def assert_passes_its_self_test(self):
        steps = json.loads(self.metadata["self_test"])
        assert len(steps) == 3
        for step in steps:
            for name, values in self.run(step["inputs"]).items():
                np.testing.assert_allclose(values, step["outputs"][name], rtol=1e-5, atol=1e-5)


def echoing_robot(layout, action):
    """The graph of a network whose action is the group `action`. Its memory ends with the group `policy`."""
    from envspec.control_loop import ControlLoop
    from envspec.export.loop import build_graph
    from envspec.export.network import Network
    from envspec.stats.statistics import fresh_stats

    def outputs(_, inputs):
        return [inputs.groups[action], inputs.groups["policy"]]

    network = Network(sorted({"policy", action}), outputs, layout.group("policy").shape[0])
    return Robot(
        build_graph("test", ControlLoop(layout, network.groups), fresh_stats(layout), network).SerializeToString()
    )
