"""What the papers report, as (MAE, RMSE). These are shown beside our results and decide nothing."""

Published = tuple[float | None, float]

# Fan et al., WWW 2019: the table of overall performance.
_COLUMNS = (("ciao", 0.6), ("ciao", 0.8), ("epinions", 0.6), ("epinions", 0.8))
_TABLE = {
    "PMF": ((0.9520, 1.1967), (0.9021, 1.1238), (1.0211, 1.2739), (0.9952, 1.2128)),
    "SocialMF": ((0.8353, 1.0592), (0.8270, 1.0501), (0.8965, 1.1410), (0.8837, 1.1328)),
    "GCMC+SN": ((0.7697, 1.0221), (0.7526, 0.9931), (0.8602, 1.1004), (0.8590, 1.0711)),
    "GraphRec, paper preset": (
        (0.7540, 1.0093),
        (0.7387, 0.9794),
        (0.8441, 1.0878),
        (0.8168, 1.0631),
    ),
}
# The same paper's charts, read by eye: RMSE at 80% on Ciao and Epinions.
_ABLATIONS = {
    "no social graph": (1.007, 1.071),
    "no opinions": (1.014, 1.091),
    "mean for α": (0.987, 1.073),
    "mean for β": (0.982, 1.078),
    "mean for α and β": (0.990, 1.079),
    "mean for μ": (0.981, 1.071),
}
# Dolgikh and Jelínek, KDIR 2016. ML-1M's RMSE is as printed; its five repeats average 1.162.
_CENTRALITY = {"ml-1m": (0.8586, 1.1845), "ml-10m": (0.8250, 1.1130), "ml-20m": (0.8180, 1.1001)}

# By (the row's label, data set, train ratio).
PUBLISHED: dict[tuple[str, str, float], Published] = {
    **{
        (model, *column): scores
        for model, row in _TABLE.items()
        for column, scores in zip(_COLUMNS, row, strict=True)
    },
    **{
        (ablation, data, 0.8): (None, rmse)
        for ablation, row in _ABLATIONS.items()
        for data, rmse in zip(("ciao", "epinions"), row, strict=True)
    },
    **{("Centrality vote", data, 0.8): scores for data, scores in _CENTRALITY.items()},
}
