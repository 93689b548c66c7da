"""The model one node at a time, in float64 NumPy, with no tiles, pairs or masks."""

import numpy as np


def relu(x):
    return np.maximum(x, 0)


def linear(layer, x):
    return x @ layer["kernel"] + layer.get("bias", 0)


def joint(left, right, a, b):
    """One layer on the concatenation [a, b]. The model keeps the matrix in two halves."""
    kernel = np.concatenate([left["kernel"], right["kernel"]])
    return np.concatenate([a, b]) @ kernel + left.get("bias", 0) + right.get("bias", 0)


def message(w, node, opinion):
    hidden = (
        linear(w["node"], node)
        if opinion is None
        else joint(w["node"], w["opinion"], node, opinion)
    )
    return relu(linear(w["output"], relu(hidden)))


def attend(w, messages, query):
    """σ(W Σ a·message + b)."""
    scores = np.zeros(len(messages))
    if att := w.get("attention"):
        scores = np.array(
            [att["w2"] @ relu(joint(att["key"], att["query"], m, query)) for m in messages]
        )
    null = np.exp(w["null_score"]) if "null_score" in w else 0
    weights = np.exp(scores) / (np.exp(scores).sum() + null)
    summed = sum((a * m for a, m in zip(weights, messages, strict=True)), np.zeros(len(query)))
    return relu(linear(w["output"], summed))


def look_up(table, degree, least=1):
    """Tables list the most rated nodes first. A node with too few ratings gets zeros."""
    order = sorted(range(len(degree)), key=lambda node: -degree[node])
    zero = np.zeros(table.shape[1])
    return [table[order.index(n)] if degree[n] >= least else zero for n in range(len(degree))]


def neighbours(data):
    items_of, users_of = [[] for _ in data.users.labels], [[] for _ in data.items.labels]
    for u, i, r in zip(data.user_index, data.item_index, data.rating.tolist(), strict=True):
        items_of[u].append((i, r))
        users_of[i].append((u, r))
    friends = [data.trustee[data.truster == u] for u in range(len(data.users))]
    return items_of, users_of, friends


def network(w, data, p, q, skip):
    """The head's output for each (user, item)."""
    items_of, users_of, friends = neighbours(data)
    levels = sorted(set(data.rating.tolist()))

    def e(rating):
        return w["e"][levels.index(rating)] if "e" in w else None

    h_item = [
        attend(w["alpha"], [message(w["x"], q[a], e(r)) for a, r in rated], p[i]) + skip * p[i]
        for i, rated in enumerate(items_of)
    ]
    z = [
        attend(w["mu"], [message(w["f"], p[t], e(r)) for t, r in raters], q[j]) + skip * q[j]
        for j, raters in enumerate(users_of)
    ]
    h = []
    for i, own in enumerate(h_item):
        both = own
        if "beta" in w:
            h_social = attend(w["beta"], [h_item[o] for o in friends[i]], p[i])
            both = np.concatenate([own, h_social])
        h.append(relu(linear(w["h_output"], relu(linear(w["h_hidden"], both)))) + skip * own)

    def head(user, item):
        hidden = relu(joint(w["head_user"], w["head_item"], user, item))
        return linear(w["head"]["w"], relu(linear(w["head"]["hidden"], hidden)))

    return np.array([[head(user, item) for item in z] for user in h])


def paper(w, data):
    """The paper's prediction for each (user, item)."""
    items_of, users_of, _ = neighbours(data)
    p = look_up(w["p"]["table"], [len(edges) for edges in items_of])
    q = look_up(w["q"]["table"], [len(edges) for edges in users_of])
    return network(w, data, p, q, 0)[..., 0] + (data.rating.min() + data.rating.max()) / 2


def default(w, data):
    """The default model's prediction for each (user, item)."""
    items_of, users_of, friends = neighbours(data)
    mean, unit = data.rating.mean(dtype=float), data.rating.std(dtype=float)
    items_of, users_of = (
        [[(n, (r - mean) / unit) for n, r in edges] for edges in side]
        for side in (items_of, users_of)
    )
    learned = np.array([6, 2.5]) * np.exp(3 * w["biases"]["log_penalty"])

    def ridge(side, other, penalty):
        return np.array([sum(r - other[n] for n, r in e) / (len(e) + penalty) for e in side])

    first = ridge(items_of, np.zeros(len(users_of)), 6)
    second = ridge(items_of, ridge(users_of, first, 2.5), 6)
    item_bias = ridge(users_of, second, 2.5)
    user_bias = ridge(items_of, item_bias, 6)
    biases = ridge(items_of, item_bias, learned[0])[:, None] + ridge(users_of, second, learned[1])

    def summary(edges, bias, other, other_bias):
        count = len(edges)
        return np.array(
            [
                2 * bias,
                np.log1p(count) / 2 - 1,
                2 / (1 + count) - 0.5,
                2 * sum((r - bias - other_bias[n]) ** 2 - 0.6 for n, r in edges) / (count + 3),
                sum(r for _, r in edges) / (count + 1),
                2 * sum(other_bias[n] for n, _ in edges) / (count + 1),
                sum(np.log1p(len(other[n])) / 2 - 1 for n, _ in edges) / (count + 1),
            ]
        )

    def taste(w, side, other, other_bias):
        degree = np.array([len(edges) for edges in other])
        own = look_up(w["own"]["table"], [len(edges) for edges in side], 3)
        presence, slope = np.split(np.array(look_up(w["sent"]["table"], degree, 3)), 2, axis=1)
        presence = presence - np.average(presence, axis=0, weights=degree * (degree >= 3))
        vectors = []
        for node, edges in enumerate(side):
            sent = [
                presence[n] * ((degree[n] + 1) / 50) ** -0.25 + (r - other_bias[n]) * slope[n] / 2
                for n, r in edges
                if degree[n] >= 3
            ]
            vectors.append(own[node] / 2 + sum(sent) / np.sqrt(len(sent) + 5))
        return np.array(vectors)

    p = [
        linear(w["p"], summary(*x, users_of, item_bias))
        for x in zip(items_of, user_bias, strict=True)
    ]
    q = [
        linear(w["q"], summary(*x, items_of, user_bias))
        for x in zip(users_of, item_bias, strict=True)
    ]
    head = network(w, data, p, q, 1)
    user = taste(w["user_taste"], items_of, users_of, item_bias)
    item = taste(w["item_taste"], users_of, items_of, user_bias)
    user = user + w["influence"] * np.array([user[o].sum(0) / (len(o) + np.e) for o in friends])
    return mean + unit * (biases * (1 + head[..., 1]) + head[..., 0] + user @ item.T)
