"""The HaFMRank scoring baselines. Each reports the time of its fastest expert batch size."""

import json
import time

import torch
from hafmrank import (
    EMBEDDING_SIZE,
    FEATURE_COUNT,
    PAIR_COUNT,
    WEIGHT_SHAPES,
    apply_field_attention,
    compute_linear_term,
    compute_pair_logits,
    read_tensor,
    score_factored,
)

LEFT_INDICES, RIGHT_INDICES = torch.triu_indices(FEATURE_COUNT + 1, FEATURE_COUNT + 1, 1)


def score_all_pairs(weights, question, experts):
    question_embeddings = apply_field_attention(weights, question[..., :EMBEDDING_SIZE]).expand(len(experts), -1, -1)
    embeddings = torch.cat([experts[:, None, :EMBEDDING_SIZE], question_embeddings], 1)
    interactions = embeddings[:, LEFT_INDICES] * embeddings[:, RIGHT_INDICES]
    pooled = (compute_pair_logits(weights, interactions).softmax(1) * interactions.sum(2)).sum(1)
    return compute_linear_term(weights, question, experts) + PAIR_COUNT * pooled


weights = {name: read_tensor(name, *shape) for name, shape in WEIGHT_SHAPES.items()}
questions = read_tensor("questions", -1, 1, FEATURE_COUNT, EMBEDDING_SIZE + 1)
experts = read_tensor("experts", -1, EMBEDDING_SIZE + 1)


def score_in_batches(model, question, batch_size):
    return torch.cat([model(weights, question, batch) for batch in experts.split(batch_size)], 1)


def measure_seconds_per_question(model, question_count, batch_size):
    start_time = time.process_time()
    for question in questions[:question_count]:
        score_in_batches(model, question, batch_size)
    return (time.process_time() - start_time) / len(questions[:question_count])


seconds = {}
with torch.inference_mode():
    for name, model, question_count, batch_sizes in (
        ("all pairs", score_all_pairs, 3, (32, 128, 512, len(experts))),
        ("factored", score_factored, 100, (1000, 2500, 5000, len(experts))),
    ):
        score_in_batches(model, questions[0], len(experts)).numpy().tofile(f"out-{name}")
        seconds[name] = min(measure_seconds_per_question(model, question_count, size) for size in batch_sizes)
print(json.dumps(seconds))
