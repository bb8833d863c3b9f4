"""A kernel perceptron that tells English words from German ones, with no feature vectors."""

from collections import Counter

from cs233fast import KernelPerceptron

ENGLISH = ["nothing", "thinking", "weather", "brother", "washing", "quickly", "slowly", "showing"]
GERMAN = ["zeitung", "schlafen", "wohnung", "freiheit", "schreiben", "rechnung", "krankheit"]
UNSEEN = ["something", "softly", "another", "schneiden", "meinung", "wahrheit"]


def shared_pairs(a: str, b: str) -> float:
    """Count matching pairs of adjacent letters: the dot product of two vectors never built."""
    in_a, in_b = (Counter(word[i : i + 2] for i in range(len(word) - 1)) for word in (a, b))
    return sum(count * in_b[pair] for pair, count in in_a.items())


model = KernelPerceptron(pair_kernel=shared_pairs)
model.fit(ENGLISH + GERMAN, ["English"] * len(ENGLISH) + ["German"] * len(GERMAN))
print(f"Kept {len(model.support_)} of {len(ENGLISH + GERMAN)} words:", *model.support_vectors_)
for word, language in zip(UNSEEN, model.predict(UNSEEN), strict=True):
    print(f"{word:12}{language}")
