"""The served HaFMRank model in PyTorch. Each table row is a feature's embedding followed by its linear weight."""

import numpy as np
import torch

torch.set_num_threads(1)

EMBEDDING_SIZE = 100
HIDDEN_SIZE = 20
TAG_COUNT = 5
FEATURE_COUNT = 13
PAIR_COUNT = FEATURE_COUNT * (FEATURE_COUNT + 1) / 2
WEIGHT_SHAPES = {"pairW": (HIDDEN_SIZE, EMBEDDING_SIZE), "pairB": (HIDDEN_SIZE,), "pairH": (HIDDEN_SIZE,), "bias": (1,)}
for field in ("tag", "word"):
    WEIGHT_SHAPES |= {
        f"{field}W1": (EMBEDDING_SIZE, HIDDEN_SIZE),
        f"{field}W2": (EMBEDDING_SIZE, HIDDEN_SIZE),
        f"{field}B": (HIDDEN_SIZE,),
        f"{field}H": (HIDDEN_SIZE,),
    }
LEFT_INDICES, RIGHT_INDICES = torch.triu_indices(FEATURE_COUNT, FEATURE_COUNT, 1)


def read_tensor(path, *shape, dtype=np.float32):
    return torch.from_numpy(np.fromfile(path, dtype).reshape(shape))


def apply_field_attention(weights, embeddings):
    """Scales `embeddings` of shape [questions, FEATURE_COUNT, EMBEDDING_SIZE] by their within-field attention."""
    attention = []
    for field, rows in (("tag", embeddings[:, :TAG_COUNT]), ("word", embeddings[:, TAG_COUNT:])):
        queries = rows @ weights[f"{field}W1"] + weights[f"{field}B"]
        hidden = queries[:, :, None] + (rows @ weights[f"{field}W2"])[:, None]
        attention.append((hidden.tanh() @ weights[f"{field}H"]).mean(2).softmax(1))
    return embeddings * torch.cat(attention, 1)[..., None]


def compute_pair_logits(weights, interactions):
    return torch.nn.functional.linear(interactions, weights["pairW"], weights["pairB"]).relu_() @ weights["pairH"]


def compute_linear_term(weights, questions, experts):
    return weights["bias"] + questions[..., EMBEDDING_SIZE].sum(1, keepdim=True) + experts[:, EMBEDDING_SIZE]


def score_factored(weights, questions, experts):
    """Returns scores of shape [questions, experts]. Pairs within a question are computed once for all experts."""
    question_embeddings = apply_field_attention(weights, questions[..., :EMBEDDING_SIZE])
    expert_embeddings = experts[:, :EMBEDDING_SIZE].T
    interactions = question_embeddings[:, LEFT_INDICES] * question_embeddings[:, RIGHT_INDICES]
    question_logits = compute_pair_logits(weights, interactions)
    question_term = (question_logits.softmax(1) * interactions.sum(2)).sum(1)

    projection = (weights["pairW"][:, None, None] * question_embeddings).flatten(0, 2)
    biases = weights["pairB"].repeat_interleave(len(questions) * FEATURE_COUNT)[:, None]
    hidden = torch.addmm(biases, projection, expert_embeddings).relu_()
    expert_logits = (weights["pairH"] @ hidden.view(HIDDEN_SIZE, -1)).view(len(questions), FEATURE_COUNT, -1)

    merged_question_logit = question_logits.logsumexp(1)[:, None, None].expand(-1, 1, len(experts))
    attention = torch.cat([expert_logits, merged_question_logit], 1).softmax(1)
    expert_term = (attention[:, :FEATURE_COUNT] * (question_embeddings @ expert_embeddings)).sum(1)
    pooled = expert_term + attention[:, FEATURE_COUNT] * question_term[:, None]
    return compute_linear_term(weights, questions, experts) + PAIR_COUNT * pooled
