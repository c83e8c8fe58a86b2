"""All the work that the peers do. Each is a script that takes: servers, prefix, folder, mode."""

INIT, LEARN, GUESS, SLIP = 0.3, 0.15, 0.2, 0.1


def update(event, before):
    """The mastery record for an answer."""
    right = before * (1 - SLIP) + (1 - before) * GUESS
    known = before * (1 - SLIP) / right if event["correct"] else before * SLIP / (1 - right)
    return {
        "event_id": event["event_id"],
        "learner_id": event["learner_id"],
        "item_id": event["item_id"],
        "p_correct": right,
        "mastery": known + (1 - known) * LEARN,
    }


def recommend(mastery):
    """The same item again, until it is mastered."""
    return {
        "event_id": mastery["event_id"],
        "learner_id": mastery["learner_id"],
        "item_id": mastery["item_id"] if mastery["mastery"] < 0.95 else None,
    }
