"""Trains and runs two models under `torch.compile`, with Kiln and with Triton, on a GPU.

    python bench/torch_compile.py [--mode max-autotune] [--small] [transformer] [resnet]

Each compiler gets a process of its own and empty caches. The two take short turns, since these
steps follow the host's speed, which drifts. "Compile" is the first call, tracing included. "Error"
is the distance of outputs and gradients from eager float32, as a multiple of eager bfloat16's
distance; the run fails if that is above 2.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Pipe

import torch
from torch import nn
from torch.nn import functional

MOST_ERROR = 2


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        heads = self.project(self.before_attention(x)).unflatten(-1, (3, -1, 64))
        attended = functional.scaled_dot_product_attention(
            *heads.permute(2, 0, 3, 1, 4), is_causal=True
        )
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.before_mlp(x))))


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3, 1)
        )
        self.skip = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return functional.relu(self.body(x) + self.skip(x))


def convolution(inputs, outputs, size, stride):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def transformer(small):
    batch, length, width, depth, words = (2, 16, 64, 1, 96) if small else (16, 512, 512, 4, 8192)
    model = nn.Sequential(
        nn.Embedding(words, width),
        *(Layer(width) for _ in range(depth)),
        nn.LayerNorm(width),
        nn.Linear(width, words),
        nn.Flatten(0, 1),
    )
    return model, torch.randint(words, (batch, length)), torch.randint(words, (batch * length,))


def resnet(small):
    """ResNet-18."""
    batch, side, classes = (4, 16, 10) if small else (64, 224, 1000)
    widths = (8, 8, 16) if small else (64, 64, 64, 128, 128, 256, 256, 512, 512)
    model = nn.Sequential(
        convolution(3, widths[0], 7, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        *map(Residual, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], classes),
    )
    images = torch.randn(batch, 3, side, side).contiguous(memory_format=torch.channels_last)
    return model.to(memory_format=torch.channels_last), images, torch.randint(classes, (batch,))


MODELS = {"transformer": transformer, "resnet": resnet}


def seconds_of(action, repeats=1):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def measure(name, trains, options):
    """Yields the first call's seconds with the error, then a step's milliseconds in each turn."""
    torch.compiler.reset()
    torch.manual_seed(0)
    model, inputs, labels = (it.cuda() for it in MODELS[name](options.small))
    model.train(trains)

    def forward():
        scores = model(inputs)
        return scores, functional.cross_entropy(scores, labels)

    def step(function, mixed=True):
        model.zero_grad()
        with torch.set_grad_enabled(trains), torch.autocast("cuda", torch.bfloat16, mixed):
            scores, loss = function()
        if trains:
            loss.backward()
        return [scores.detach()], [it.grad for it in model.parameters() if trains]

    def results(*arguments):
        groups = filter(None, step(*arguments))
        return [torch.cat([it.float().flatten() for it in group]) for group in groups]

    exact, eager = results(forward, False), results(forward)
    compiled = torch.compile(forward, mode=options.mode, fullgraph=True)
    first_call = seconds_of(lambda: step(compiled))
    errors = [(c - x).norm() / (e - x).norm() for c, e, x in zip(results(compiled), eager, exact)]
    if "kiln" in sys.modules and (counts := sys.modules["kiln"].testing.fallback_launches()):
        print(f"warning: launches that broke a premise and ran slower code: {dict(counts)}")
    yield first_call, torch.stack(errors).max().item()
    for _ in range(options.turns):
        yield seconds_of(lambda: step(compiled), options.steps_in_turn) * 1e3


def serve(cases, options):
    """Works only between a request and its answer."""
    with Connection(options.serve) as parent:
        parent.send(None)
        parent.recv()
        for case in cases:
            for figure in measure(*case, options):
                parent.send(figure)
                parent.recv()


@contextmanager
def server_under(compiler):
    """Runs this script again. Gives a function that asks it for its next figure."""
    ours, theirs = Pipe()
    with tempfile.TemporaryDirectory() as folder:
        caches = {f"{it}_CACHE_DIR": f"{folder}/{it}" for it in ("TORCHINDUCTOR", "TRITON", "KILN")}
        alias = ["-m", "kiln"] if compiler == "kiln" else []
        command = [sys.executable, *alias, __file__, *sys.argv[1:], f"--serve={theirs.fileno()}"]
        child = subprocess.Popen(command, env=os.environ | caches, pass_fds=[theirs.fileno()])
        theirs.close()

        def ask():
            ours.send(None)
            return ours.recv()

        with child, ours:
            ours.recv()
            yield ask
            ours.send(None)


def compare(case, servers, turn_count):
    """Returns Kiln's error."""
    firsts = {compiler: ask() for compiler, ask in servers.items()}
    turns = [[ask() for ask in servers.values()] for _ in range(turn_count)]
    for (compiler, (first_call, error)), steps in zip(firsts.items(), zip(*turns)):
        step = statistics.median(steps)
        print(f"{case:26}{compiler:8}{first_call:12.1f}{step:12.3f}{error:8.2f}", flush=True)
    return firsts["kiln"][1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=list(MODELS), help=" or ".join(MODELS))
    parser.add_argument("--mode", help="of torch.compile")
    parser.add_argument("--small", action="store_true", help="tiny models, to try the set-up")
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.turns, options.steps_in_turn = (1, 1) if options.small else (41, 10)
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a GPU")
    cases = [(name, trains) for name in options.models for trains in (True, False)]
    if options.serve:
        return serve(cases, options)

    compilers = [it for it in ("kiln", "triton") if importlib.util.find_spec(it)]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"{'':34}{'compile, s':>12}{'step, ms':>12}{'error':>8}")
    with ExitStack() as stack:
        servers = {it: stack.enter_context(server_under(it)) for it in compilers}
        errors = [
            compare(f"{name}, {'training' if trains else 'inference'}", servers, options.turns)
            for name, trains in cases
        ]
    if not all(error <= MOST_ERROR for error in errors):
        sys.exit("Kiln's results are wrong")


if __name__ == "__main__":
    main()
