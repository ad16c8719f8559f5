"""Seeded traffic, as (time, request) pairs. Each function's options are the things that advice can change."""

import random

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
REPLY_TOKENS = 100


def prose(tokens, *seed):
    """The same seed gives the same text, and the simulator counts it as `tokens` tokens."""
    syllables = random.Random(repr(seed)).choices(SYLLABLES, k=2 * int(tokens))
    return " ".join(map("".join, zip(*[iter(syllables)] * 3, strict=False)))[: 4 * int(tokens)]


def block(text, ttl=None):
    return {"type": "text", "text": text} | ({"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {})


def arrivals(chance, number, mean_gap):
    now = 0
    for _ in range(number):
        now += chance.expovariate(1 / mean_gap)
        yield now


def questions(*, ttl, mean_gap, number=150, prompts=1, prompt_tokens=3000, question_tokens=100, stamped=False, seed=1):
    """Independent questions, each after one of `prompts` system prompts."""
    chance = random.Random(seed)
    systems = [prose(prompt_tokens, "system", index) for index in range(prompts)]
    for at in arrivals(chance, number, mean_gap):
        system = (f"Request {chance.getrandbits(48)}. " if stamped else "") + chance.choice(systems)
        messages = [_message(0, prose(question_tokens, at))]
        yield at, {"system": [block(system, ttl)], "messages": messages, "max_tokens": REPLY_TOKENS}


def conversations(
    *,
    ttl="5m",
    number=6,
    mean_gap=600,
    turns=(8, 16),
    opening_tokens=300,
    turn_tokens=500,
    pause=(0, 0),
    shared_system=False,
    compaction=None,
    seed=2,
):
    """`pause` is the chance that a turn comes late, and by how long. `compaction` is the figures of that advice."""
    chance = random.Random(seed)
    for index, at in enumerate(arrivals(chance, number, mean_gap)):
        system = block(prose(2000, "system", None if shared_system else index), ttl)
        history = [prose(opening_tokens, index)]
        for turn in range(chance.randint(*turns)):
            yield at, _turn(system, history, ttl)
            if compaction and sum(map(len, [system["text"], *history])) / 4 >= compaction["compact_at_tokens"]:
                request = _turn(system, history, ttl)
                request["messages"] += [_message(1, "Noted."), _message(0, "Summarise this conversation.")]
                yield at + 1, request | {"max_tokens": int(compaction["summary_tokens"])}
                history = [prose(compaction["compact_to_tokens"] - 2000, index, turn, "kept")]
            size = turn_tokens * chance.uniform(0.5, 1.5)
            history += [prose(REPLY_TOKENS, index, turn, "reply"), prose(size, index, turn)]
            at += chance.uniform(5, 40) + pause[1] * (chance.random() < pause[0])


def _turn(system, history, ttl):
    messages = [_message(index, text) for index, text in enumerate(history[:-1])]
    messages.append(_message(len(messages), history[-1], ttl))
    return {"system": [system], "messages": messages, "max_tokens": REPLY_TOKENS}


def _message(index, text, ttl=None):
    return {"role": ("user", "assistant")[index % 2], "content": [block(text, ttl)]}
