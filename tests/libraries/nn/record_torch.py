"""Prints tests/data/nn.jsonl: what PyTorch gives for the cases in the Rust files beside this one.

Each function is a group. Its inputs and its cases have the names that they have in the group's `graph`.
"""

import copy
import json
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, optim

inf = math.inf
SUMS = 16


def pattern(name: str, count: int) -> Tensor:
    """Multiples of 1/128 from -1 up to 1, which `pattern` in pytorch.rs computes too."""
    seed = sum(name.encode())
    hashes = ((seed + n) ** 2 * 2654435761 % 2**32 for n in range(count))
    return torch.tensor([(bits >> 24) / 128 - 1 for bits in hashes])


def words(x: Tensor) -> str:
    return " ".join(f"{float(number):.13g}" for number in x.detach().flatten())


def digest(x: Tensor) -> str:
    """A small tensor as it is, and otherwise a few weighted sums that every element has a part in."""
    flat = x.detach().flatten().double()
    if len(flat) <= SUMS:
        return words(flat)
    weighted = flat * (2 + pattern("digest", len(flat)))
    return words(torch.stack([weighted[first::SUMS].sum() for first in range(SUMS)]))


class Group:
    def __init__(self, name: str) -> None:
        self.name = name
        self.inputs: dict[str, Tensor] = {}

    def write(self, **fields: Any) -> None:
        print(json.dumps({"group": self.name, **fields}, separators=(",", ":")))

    def tensor(self, name: str, *shape: int) -> Tensor:
        self.write(input=name, shape=shape)
        self.inputs[name] = pattern(name, math.prod(shape)).reshape(shape).requires_grad_()
        return self.inputs[name]

    def given(self, name: str, values: Any) -> Tensor:
        x = torch.as_tensor(values)
        self.write(input=name, shape=x.shape, values=words(x))
        self.inputs[name] = x.requires_grad_(x.is_floating_point())
        return x

    def layer(self, name: str, module: nn.Module) -> Any:
        """Makes an input of each entry of the module's `state_dict`."""
        for key, own in module.state_dict(keep_vars=True).items():
            path = f"{name}.{key}"
            if key.endswith(("running_var", "num_batches_tracked")):
                own.data = self.given(
                    path, (2 + pattern(path, own.numel())).reshape(own.shape).to(own.dtype)
                ).data
            else:
                own.data = self.tensor(path, *own.shape).data
            self.inputs[path] = own
        return module

    def case(self, name: str, y: Tensor) -> None:
        """The value, and the gradient by each input that it comes from."""
        gradients = {}
        if y.requires_grad:
            inputs = {key: x for key, x in self.inputs.items() if x.requires_grad}
            dy = (2 + pattern(name, y.numel())).reshape(y.shape)
            found = torch.autograd.grad(y, list(inputs.values()), dy, retain_graph=True, allow_unused=True)
            gradients = {key: digest(dx) for key, dx in zip(inputs, found, strict=True) if dx is not None}
        self.write(case=name, shape=y.shape, value=digest(y), gradients=gradients)

    def cases(self, **results: Tensor) -> None:
        for name, y in results.items():
            self.case(name, y)

    def state(self, name: str, module: nn.Module) -> None:
        for key, value in module.state_dict().items():
            self.case(f"{name}.{key}", value)


def activations(g: Group) -> None:
    x = g.given("x", [-1e4, -50, -6, -3, -1.25, -0.125, 0, 0.5, 1, 3, 4.5, 6, 50, 1e4])
    rows = g.tensor("rows", 2, 3, 4)
    plain = "gelu silu mish leaky_relu elu relu6 hardswish relu sigmoid tanh softplus"
    g.cases(**{name: getattr(F, name)(x) for name in plain.split()})
    g.cases(
        gelu_tanh=F.gelu(x, approximate="tanh"),
        log_sigmoid=F.logsigmoid(x),
        leakier=F.leaky_relu(x, 0.25),
        deeper=F.elu(x, 2.5),
        glu=F.glu(rows),
        softmax=F.softmax(rows, -1),
        log_softmax=F.log_softmax(rows, -1),
        wide_softmax=F.softmax(x, -1),
        wide_log_softmax=F.log_softmax(x, -1),
        not_training=F.dropout(rows, training=False),
        drops_none=F.dropout(rows, 0),
        drops_all=F.dropout(rows, 1),
    )


def dense(g: Group) -> None:
    vector, batch = g.tensor("vector", 4), g.tensor("batch", 2, 3, 4)
    ids = g.given("ids", [[4, 0, 4], [1, 1, 2]])
    biased, bare = g.layer("biased", nn.Linear(4, 5)), g.layer("bare", nn.Linear(4, 2, bias=False))
    table = g.layer("table", nn.Embedding(5, 3))
    g.cases(of_vector=biased(vector), of_batch=biased(batch), no_bias=bare(batch), embedded=table(ids))


def norms(g: Group) -> None:
    rows, images = g.tensor("rows", 3, 4), g.tensor("images", 2, 4, 3, 4)
    layer, bare = g.layer("layer", nn.LayerNorm(4)), g.layer("bare", nn.LayerNorm(4, 0.5, bias=False))
    rms, group = g.layer("rms", nn.RMSNorm(4)), g.layer("group", nn.GroupNorm(2, 4))
    batch = g.layer("batch", nn.BatchNorm2d(4))
    g.cases(
        layer_rows=layer(rows),
        layer_images=layer(images),
        layer_bare=bare(rows),
        rms_rows=rms(rows),
        rms_eps=F.rms_norm(images, [4], rms.weight, 0.5),
        group_rows=F.group_norm(rows, 1, group.weight, group.bias, 0.5),
        group_images=group(images),
        instance=F.instance_norm(images, weight=group.weight, bias=group.bias),
    )
    g.case("evaluated", batch.eval()(images))
    g.state("unchanged", batch)
    g.case("trained", batch.train()(images))
    g.state("once", batch)
    flat = nn.BatchNorm1d(4, 0.5, 0.25)
    flat.load_state_dict(batch.state_dict())
    g.case("trained_rows", flat(rows))
    g.state("twice", flat)


def convolutions(g: Group) -> None:
    line, lone = g.tensor("line", 2, 4, 9), g.tensor("lone", 4, 5, 4)
    image, cube = g.tensor("image", 2, 4, 6, 7), g.tensor("cube", 2, 4, 4, 5, 6)
    g.cases(
        y1=g.layer("plain1", nn.Conv1d(4, 3, 3))(line),
        z1=g.layer("grouped1", nn.Conv1d(4, 6, 2, 2, 3, 3, 2, bias=False))(line),
        y2=(plain := g.layer("plain2", nn.Conv2d(4, 3, 3)))(image),
        unbatched=F.conv2d(lone, plain.weight, plain.bias, 2, 2, 2),
        z2=g.layer("grouped2", nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 3), 2, bias=False))(image),
        depthwise=g.layer("each2", nn.Conv2d(4, 8, 3, padding=1, groups=4))(image),
        y3=(plain := g.layer("plain3", nn.Conv3d(4, 2, 2)))(cube),
        w3=F.conv3d(cube, plain.weight, plain.bias, 2, 1, 2),
        z3=g.layer("grouped3", nn.Conv3d(4, 2, (1, 2, 3), (1, 2, 3), (2, 0, 1), (3, 2, 1), 2, False))(cube),
    )


def transposed(g: Group) -> None:
    line, lone = g.tensor("line", 2, 4, 5), g.tensor("lone", 4, 3, 2)
    image, cube = g.tensor("image", 2, 4, 3, 4), g.tensor("cube", 2, 4, 2, 3, 4)
    grouped2 = nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (1, 0), (1, 2), 2, False, (1, 2))
    grouped3 = nn.ConvTranspose3d(4, 2, (1, 2, 3), (1, 2, 3), (0, 2, 1), (1, 0, 2), 2, False, (3, 2, 1))
    g.cases(
        y1=g.layer("plain1", nn.ConvTranspose1d(4, 3, 3))(line),
        z1=g.layer("grouped1", nn.ConvTranspose1d(4, 6, 2, 3, 1, 2, 2, False, 2))(line),
        y2=(plain := g.layer("plain2", nn.ConvTranspose2d(4, 3, 3)))(image),
        unbatched=F.conv_transpose2d(lone, plain.weight, plain.bias, 2, 2, 1, 1, 2),
        z2=g.layer("grouped2", grouped2)(image),
        y3=(plain := g.layer("plain3", nn.ConvTranspose3d(4, 2, 2)))(cube),
        w3=F.conv_transpose3d(cube, plain.weight, plain.bias, 2, 1, 1, 1, 2),
        z3=g.layer("grouped3", grouped3)(cube),
    )


def pooling(g: Group) -> None:
    line, image, cube = g.tensor("line", 3, 9), g.tensor("image", 2, 2, 7, 8), g.tensor("cube", 2, 5, 4, 6)
    for name in ["max", "avg"]:
        pool1, pool2, pool3 = (getattr(F, f"{name}_pool{rank}d") for rank in [1, 2, 3])
        g.case(f"{name}1", pool1(line, 2))
        g.case(f"{name}1_padded", pool1(line, 3, 2, 1))
        g.case(f"{name}2", pool2(image, 2))
        g.case(f"{name}2_padded", pool2(image, 3, 2, 1))
        g.case(f"{name}2_oblong", pool2(image, (2, 4), (1, 3), (0, 2)))
        g.case(f"{name}3", pool3(cube, 2))
        g.case(f"{name}3_padded", pool3(cube, 3, 2, 1))

    def tied(x: Tensor) -> Tensor:
        return x - x.detach() + x.detach().round()

    g.cases(
        ties1=F.max_pool1d(tied(line), 3, 1, 1),
        ties2=F.max_pool2d(tied(image), 3, 2, 1),
        ties3=F.max_pool3d(tied(cube), 3, 2, 1),
        overall=F.adaptive_avg_pool2d(image, 1),
        uneven=F.adaptive_avg_pool2d(image, (3, 5)),
        larger=F.adaptive_avg_pool2d(cube, 7),
    )


def turned(x: Tensor, start: int = 0, base: float = 10000) -> Tensor:
    """Rotary positions, with the two halves of the features as the parts of complex numbers."""
    length, half = x.shape[-2], x.shape[-1] // 2
    angles = torch.outer(start + torch.arange(length).double(), base ** (-torch.arange(half).double() / half))
    z = torch.complex(x[..., :half], x[..., half:]) * torch.exp(1j * angles)
    return torch.cat([z.real, z.imag], -1)


def attention(g: Group) -> None:
    q, k, v = g.tensor("q", 2, 4, 3, 6), g.tensor("k", 2, 2, 5, 6), g.tensor("v", 2, 2, 5, 3)
    bias, x, memory = g.tensor("bias", 2, 4, 3, 5), g.tensor("x", 2, 3, 6), g.tensor("memory", 2, 5, 6)
    seen = pattern("mask", 30).reshape(2, 3, 5) > -0.4
    seen[..., 0], seen[1, 1] = True, False
    mask = g.given("mask", seen)[:, None]
    biased = g.layer("biased", nn.MultiheadAttention(6, 2, batch_first=True))
    bare = g.layer("bare", nn.MultiheadAttention(6, 3, bias=False, batch_first=True))
    earlier = torch.ones(3, 5, dtype=torch.bool).tril()

    def attend(*arguments: Tensor, **options: Any) -> Tensor:
        return F.scaled_dot_product_attention(*arguments, enable_gqa=True, **options)

    hidden = ~(seen | (torch.arange(5) == 4)).repeat_interleave(3, 0)
    g.cases(
        plain=attend(k, k, v),
        unbatched=attend(x, memory, memory),
        grouped=attend(q, k, v),
        causal=attend(q, k, v, is_causal=True),
        masked=attend(q, k, v, mask),
        everything=attend(q, k, v, bias.masked_fill(~(mask & earlier), -inf), scale=0.75),
        weights=attend(q, k, torch.eye(5).expand(2, 2, 5, 5), is_causal=True),
        halves=attend(q, k, v, mask),
        own=biased(x, x, x, attn_mask=~earlier[:, :3])[0],
        cross=bare(x, memory, 2 * memory, attn_mask=hidden)[0],
        split=x.unflatten(-1, (3, 2)).transpose(1, 2),
        merged=q.transpose(1, 2).flatten(2),
        rotary=turned(q),
        later=turned(x, 100000, 500),
    )


def recurrent(g: Group) -> None:
    x, lone, step = g.tensor("x", 4, 2, 3), g.tensor("lone", 4, 3), g.tensor("step", 2, 3)
    h, c = g.tensor("h", 2, 2), g.tensor("c", 2, 2)
    y, (last_h, last_c) = g.layer("lstm", nn.LSTM(3, 2))(x, (h[None], c[None]))
    g.cases(lstm_y=y, lstm_h=last_h[0], lstm_c=last_c[0])
    g.case("lstm_lone", g.layer("bare_lstm", nn.LSTM(3, 2, bias=False))(lone)[0])
    next_h, next_c = g.layer("lstm_cell", nn.LSTMCell(3, 2))(step, (h, c))
    g.cases(cell_h=next_h, cell_c=next_c)
    g.case("cell_first", g.layer("bare_lstm_cell", nn.LSTMCell(3, 2, bias=False))(step)[0])
    y, last_h = g.layer("gru", nn.GRU(3, 2))(x, h[None])
    g.cases(gru_y=y, gru_h=last_h[0])
    g.case("gru_lone", g.layer("bare_gru", nn.GRU(3, 2, bias=False))(lone)[0])
    g.case("gru_next", g.layer("gru_cell", nn.GRUCell(3, 2))(step, h))
    g.case("gru_first", g.layer("bare_gru_cell", nn.GRUCell(3, 2, bias=False))(step))


def losses(g: Group) -> None:
    x, y, tokens = g.tensor("x", 4, 3), g.tensor("y", 4, 3), g.tensor("tokens", 2, 3, 3)
    extreme = g.given("extreme", [[1e4, -1e4, 0], [-1e4, 1e4, 1e4], [40, 0, -40], [-1e30, 1e30, 0]])
    masked = g.given("masked", [[-inf, 1, 2], [0.5, -inf, -inf], [0, 1, -inf], [-inf, 3, 3]])
    labels, padded = g.given("labels", [2, 0, 1, 1]), g.given("padded", [[2, -100, 0], [1, 1, -100]])
    chances = g.given("chances", [[0, 0.25, 0.75], [1, 0, 0], [0.5, 0.5, 0], [0, 0.125, 0.875]]).detach()
    weight = g.given("weight", [0.5, 2, 3]).detach()
    by_class = tokens.transpose(1, 2)
    g.cases(
        mse=F.mse_loss(x, y),
        l1=F.l1_loss(x, y),
        huber=F.huber_loss(2 * x, y),
        narrow=F.huber_loss(x, y, delta=0.25),
        entropy=F.cross_entropy(x, labels),
        at_extremes=F.cross_entropy(extreme, labels),
        each_extreme=F.cross_entropy(extreme, labels, reduction="none"),
        at_infinities=F.cross_entropy(masked, labels),
        ignoring=F.cross_entropy(by_class, padded),
        ignoring_one=F.cross_entropy(x, labels, ignore_index=1),
        ignoring_all=F.cross_entropy(x, 0 * labels, ignore_index=0),
        smoothed=F.cross_entropy(by_class, padded, label_smoothing=0.25),
        weighted=F.cross_entropy(by_class, padded, weight, label_smoothing=0.25),
        each=F.cross_entropy(by_class, padded, weight, reduction="none", label_smoothing=0.25),
        nll=F.nll_loss(by_class, padded),
        weighted_nll=F.nll_loss(x, labels, weight, ignore_index=0),
        soft=F.cross_entropy(x, y.softmax(-1)),
        soft_extreme=F.cross_entropy(extreme, chances),
        binary=F.binary_cross_entropy_with_logits(x, y.sigmoid()),
        binary_extreme=F.binary_cross_entropy_with_logits(extreme, chances),
        binary_weighted=F.binary_cross_entropy_with_logits(x, chances, pos_weight=weight),
        divergence=F.kl_div(x, y.softmax(-1), reduction="batchmean"),
        sparse_divergence=F.kl_div(x, chances, reduction="batchmean"),
    )


def optimisers(g: Group) -> None:
    x, y = g.tensor("x", 6, 3), g.tensor("y", 6, 2)
    layers = {
        "up": nn.Linear(3, 4, bias=False),
        "norm": nn.BatchNorm1d(4),
        "fixed": nn.Linear(4, 4).requires_grad_(False),
        "down": nn.Linear(4, 2),
    }
    start = g.layer("start", nn.ModuleDict(layers))

    def train(
        name: str, make: Callable[[list[Tensor]], Any], clip: float = inf, schedule: bool = False
    ) -> None:
        net = copy.deepcopy(start)
        optimiser = make(list(net.parameters()))
        rates = optim.lr_scheduler
        if schedule:
            rising = rates.LambdaLR(optimiser, lambda step: step / 3)
            scheduler = rates.SequentialLR(
                optimiser, [rising, rates.CosineAnnealingLR(optimiser, 7, 0.01)], [3]
            )
        for _ in range(10):
            optimiser.zero_grad()
            F.mse_loss(net.down(net.fixed(net.norm(net.up(x)).tanh())), y).backward()
            nn.utils.clip_grad_norm_(net.parameters(), clip)
            optimiser.step()
            if schedule:
                scheduler.step()
        g.state(name, net)

    def by_rank(all: list[Tensor]) -> list[dict[str, Any]]:
        matrices, vectors = [p for p in all if p.dim() > 1], [p for p in all if p.dim() == 1]
        return [{"params": matrices, "weight_decay": 0.5}, {"params": vectors, "weight_decay": 0}]

    train("sgd", optim.SGD)
    train("momentum", lambda all: optim.SGD(all, 0.1, 0.9), clip=0.25)
    train("nesterov", lambda all: optim.SGD(by_rank(all), 0.1, 0.8, nesterov=True))
    train("adam", optim.Adam)
    train("tuned", lambda all: optim.Adam(all, 0.05, (0.8, 0.9), 0.01, 0.25))
    train("adamw", optim.AdamW)
    train("scheduled", lambda all: optim.AdamW(by_rank(all), 0.1), clip=0.25, schedule=True)

    z = torch.complex(x[:, 0], y[:, 0]).detach().requires_grad_()
    optimiser = optim.AdamW([z], 0.1)
    for _ in range(10):
        optimiser.zero_grad()
        (z * z - 1j).abs().square().sum().backward()
        nn.utils.clip_grad_norm_(z, 2)
        optimiser.step()
    g.cases(real=z.detach().real, imaginary=z.detach().imag)


def initial(g: Group) -> None:
    """The deciles of each leaf, from its least value to its greatest."""

    def record(name: str, draw: Callable[[], Tensor]) -> None:
        first = draw()
        drawn = torch.cat([draw().flatten() for _ in range(1 + 100_000 // first.numel())]).double()
        g.write(case=name, shape=first.shape, value=words(drawn.quantile(torch.linspace(0, 1, 11))))

    def layer(name: str, make: Callable[[], nn.Module]) -> None:
        made = [make().state_dict() for _ in range(202)]
        for key, first in made[0].items():
            drawn = torch.cat([state[key].flatten()[:2000] for state in made]).double()
            g.write(
                case=f"{name}.{key}", shape=first.shape, value=words(drawn.quantile(torch.linspace(0, 1, 11)))
            )

    torch.manual_seed(0)
    layer("linear", lambda: nn.Linear(5, 600))
    layer("embedding", lambda: nn.Embedding(100, 30))
    layer("conv1", lambda: nn.Conv1d(4, 600, 3, groups=2))
    layer("conv2", lambda: nn.Conv2d(4, 600, (3, 2), groups=2))
    layer("conv3", lambda: nn.Conv3d(4, 600, (1, 2, 3), groups=2))
    layer("up1", lambda: nn.ConvTranspose1d(4, 600, 3, groups=2))
    layer("up2", lambda: nn.ConvTranspose2d(4, 600, (3, 2), groups=2))
    layer("up3", lambda: nn.ConvTranspose3d(4, 600, (1, 2, 3), groups=2))
    layer("attention", lambda: nn.MultiheadAttention(32, 2))
    layer("lstm", lambda: nn.LSTM(8, 100))
    layer("lstm_cell", lambda: nn.LSTMCell(8, 100))
    layer("gru", lambda: nn.GRU(8, 100))
    layer("gru_cell", lambda: nn.GRUCell(8, 100))
    layer("layer", lambda: nn.LayerNorm(3))
    layer("rms", lambda: nn.RMSNorm(3))
    layer("group", lambda: nn.GroupNorm(1, 3))
    layer("batch", lambda: nn.BatchNorm1d(3))
    record("kaiming_uniform", lambda: nn.init.kaiming_uniform_(torch.empty(100, 10, 3, 2)))
    record("kaiming_normal", lambda: nn.init.kaiming_normal_(torch.empty(200, 30)))
    record("xavier_uniform", lambda: nn.init.xavier_uniform_(torch.empty(200, 30)))
    record("xavier_normal", lambda: nn.init.xavier_normal_(torch.empty(100, 10, 6), 3))
    record("truncated", lambda: nn.init.trunc_normal_(torch.empty(6000)))
    record("barely_truncated", lambda: nn.init.trunc_normal_(torch.empty(6000), std=0.02))
    record("one_sided", lambda: nn.init.trunc_normal_(torch.empty(6000), 1, 2, 2, 5))


torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)
groups = [activations, dense, norms, convolutions, transposed, pooling, attention, recurrent, losses]
for group in [*groups, optimisers, initial]:
    group(Group(group.__name__))
