-- An entry with a time is not dead yet: the relay tries it again then.
ALTER TABLE walrelay.dead_letters ADD retry_at timestamptz;
CREATE INDEX ON walrelay.dead_letters (pipeline, sink, retry_at) WHERE retry_at IS NOT NULL;
