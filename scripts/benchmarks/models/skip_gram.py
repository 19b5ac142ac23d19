"""The skip-gram baseline: gensim's `corpus_file` mode, which reads the corpus in native code. Only `train` is timed."""

import json
import sys
import time
from pathlib import Path

from gensim.models import FastText, Word2Vec

settings = json.loads(sys.argv[1])
terms = Path("terms").read_text(encoding="utf-8").split("\n")
common_options = dict(
    sg=1, negative=5, sample=1e-3, min_count=1, workers=1, seed=1,
    vector_size=settings["dimensions"], window=settings["window"], alpha=settings["learningRate"],
)

seconds = {}
for model_name, model in (("Word2vec", Word2Vec(**common_options)), ("fastText", FastText(bucket=settings["bucketCount"], **common_options))):
    model.build_vocab(corpus_file="text")
    start_time = time.process_time()
    model.train(corpus_file="text", total_words=model.corpus_total_words, epochs=settings["epochs"])
    seconds[model_name] = time.process_time() - start_time
    model.wv[terms].tofile(f"out-{model_name}")
print(json.dumps(seconds))
