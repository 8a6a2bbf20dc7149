"""A wrong metric would only slow `fit_vote` down, and a wrong size would only let it pass `memory=`."""

import pytest
import torch

import torchboost as tb
from torchboost.boosting.vote.packed_basis import PackedBasis
from torchboost.hypotheses.seam import Search


@pytest.mark.parametrize(("classes", "voters"), [(2, 1), (2, 13), (2, 203), (3, 131), (7, 5), (17, 4)])
def test_a_packed_basis_gives_the_covariances_of_its_voters(classes, voters):
    generator = torch.Generator().manual_seed(0)
    points = 300  # so few that all are sampled
    labels = torch.randint(classes, (voters, points), generator=generator)
    basis = PackedBasis(Search.of(tb.Pool(labels), torch.arange(points) % classes, None))
    basis.encode(torch.arange(voters))
    effects = (2 * labels - 1)[None] if classes == 2 else labels == torch.arange(classes)[:, None, None]
    curvature = (1 + torch.rand(len(effects), points, generator=generator).double()) / points

    metric = basis.metric(curvature)

    means = (effects * curvature[:, None]).sum(2) / curvature.sum(1, keepdim=True)
    centred = effects.double() - means[..., None]
    covariances = torch.einsum("kin,kjn,kn->ij", centred, centred, curvature)
    assert torch.allclose(metric.means, means.T, atol=0.005)
    for first, end in zip(metric.blocks[:-1], metric.blocks[1:]):
        assert torch.allclose(
            metric.gram[first:end, : end - first], covariances[first:end, first:end], atol=0.01
        )


@pytest.mark.parametrize(
    ("classes", "voters", "are_dice"), [(2, 3000, False), (3, 2000, False), (2, 1000, True), (10, 300, True)]
)
def test_encoding_takes_no_more_memory_than_was_asked_for(classes, voters, are_dice):
    points = 2000
    chances = torch.rand(voters, points, classes, generator=torch.Generator().manual_seed(0)).softmax(2)
    pool = tb.Pool.from_probabilities(chances) if are_dice else tb.Pool(chances.argmax(2))
    basis = PackedBasis(Search.of(pool, torch.arange(points) % classes, None))

    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        basis.encode(torch.arange(voters))

    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    peak = torch.tensor([event.nbytes() for event in events if event.name() == "[memory]"]).cumsum(0).max()
    assert peak <= basis.bytes_needed(voters, 1) <= 3 * peak
