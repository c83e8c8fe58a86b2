-- ARGV: a state's field, and the hash of its learner's id. Returns {checkpoint, state, erased}.
return {
  redis.call('GET', CHECKPOINT),
  redis.call('HGET', STATES, ARGV[1]),
  redis.call('SISMEMBER', ERASED, ARGV[2]),
}
