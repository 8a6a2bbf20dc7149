from torch import Tensor


def joint_histograms(bins: Tensor, values: Tensor, features: Tensor, width: int) -> Tensor:
    """For each of P lists `features [P, s]`, sum int64 `values [N, C]` by their bins, into `[P, width**s, C]`.

    `bins` is uint8 `[D, N]`, s is from 1 to 3, and the last feature's bin moves fastest. Each channel's
    magnitudes add up to under 2**62.
    """
    lists, size = features.shape
    sums = values.new_zeros(lists, width**size, values.shape[1])
    for own_features, cells in zip(features, sums):
        index = values.new_zeros(len(values))
        for column in bins[own_features]:
            index = index * width + column
        cells.index_add_(0, index, values)
    return sums
