-- The backfill jobs that are running, wherever they were started.
CREATE TABLE walrelay.backfill_jobs (
    pipeline    text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    id          text NOT NULL,
    alive_until timestamptz NOT NULL,
    PRIMARY KEY (pipeline, id)
);

-- The latest request to a platform for more. It is stored first, so that a restart repeats it and makes no second one.
CREATE TABLE walrelay.backfill_launches (
    pipeline text PRIMARY KEY REFERENCES walrelay.pipelines ON DELETE CASCADE,
    id       text NOT NULL,
    jobs     integer NOT NULL,
    -- How many have yet to report, and until when. That is NULL until the platform has accepted.
    awaited  integer NOT NULL,
    deadline timestamptz
);
