-- What operators have asked of each sink, by its name. state.Steering describes the values.
ALTER TABLE walrelay.pipelines ADD steering jsonb NOT NULL DEFAULT '{}';

-- What each sink's copy of each table was built from, and where it went.
CREATE TABLE walrelay.copies (
    pipeline    text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    -- A row of an earlier history means nothing, since its table's OID may be another cluster's.
    history     uuid NOT NULL,
    sink        text NOT NULL,
    table_id    oid NOT NULL,
    schema_name text NOT NULL,
    table_name  text NOT NULL,
    documents   boolean NOT NULL,
    whole       boolean NOT NULL,
    away        boolean NOT NULL,
    right_since timestamptz NOT NULL,
    relapses    integer NOT NULL,
    basis       jsonb NOT NULL,
    PRIMARY KEY (pipeline, history, sink, table_id)
);

-- The copies that are known to be wrong. A row goes when a backfill that began after noticed_at is done.
CREATE TABLE walrelay.defects (
    pipeline   text NOT NULL,
    history    uuid NOT NULL,
    sink       text NOT NULL,
    table_id   oid NOT NULL,
    cause      text NOT NULL,
    since      timestamptz NOT NULL DEFAULT now(),
    noticed_at timestamptz NOT NULL,
    orphans    boolean NOT NULL,
    old_keys   jsonb,
    -- Why the relay starts no repair by itself, and what someone else can do.
    hold       text NOT NULL,
    remedy     text NOT NULL,
    -- Set by a command that has dealt with it in another way: 'verified' or 'accepted'.
    resolution text NOT NULL DEFAULT '',
    PRIMARY KEY (pipeline, history, sink, table_id),
    FOREIGN KEY (pipeline, history, sink, table_id) REFERENCES walrelay.copies ON DELETE CASCADE
);

ALTER TABLE walrelay.table_gaps ADD since timestamptz NOT NULL DEFAULT now();

ALTER TABLE walrelay.backfills
    -- How often it has been taken up again after a failure.
    ADD retries integer NOT NULL DEFAULT 0,
    -- The relay clears these two when rows move again.
    ADD last_failure text NOT NULL DEFAULT '',
    ADD stalled boolean NOT NULL DEFAULT false,
    -- Set for those that failed when failures were final. An upgrade must not start them again.
    ADD abandoned boolean NOT NULL DEFAULT false;
UPDATE walrelay.backfills SET abandoned = true WHERE state = 'failed';

ALTER TABLE walrelay.tables ADD traits jsonb NOT NULL DEFAULT '{}';

-- The columns that a table had when a sink began to withhold its new ones. Tables go by
-- name here, so that a list outlasts a gap, a restore, and a migration that replaces its table.
CREATE TABLE walrelay.column_lists (
    pipeline    text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    sink        text NOT NULL,
    schema_name text NOT NULL,
    table_name  text NOT NULL,
    columns     text[] NOT NULL,
    PRIMARY KEY (pipeline, sink, schema_name, table_name)
);

-- This is the order in which jobs take their work.
CREATE INDEX backfill_ranges_in_turn ON walrelay.backfill_ranges (lease_until, backfill, id);

-- Every lookup reads the whole list of pending insertions, so with that list parking a row gets slower as the queue grows.
ALTER INDEX walrelay.dead_letters_subjects_idx SET (fastupdate = off);

-- The latest rebuild of each index. state.Rebuild describes the columns.
CREATE TABLE walrelay.rebuilds (
    pipeline    text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    sink        text NOT NULL,
    index_name  text NOT NULL,
    version     bigint NOT NULL DEFAULT 1,
    state       text NOT NULL,
    note        text NOT NULL DEFAULT '',
    since       timestamptz NOT NULL DEFAULT now(),
    misfit      text NOT NULL DEFAULT '',
    former_keys jsonb,
    shadow      text NOT NULL DEFAULT '',
    shadow_id   text NOT NULL DEFAULT '',
    keys        jsonb,
    backfills   bigint[],
    -- The history and the time at which the shadow began to get writes.
    history     uuid,
    opened_at   timestamptz,
    PRIMARY KEY (pipeline, sink, index_name)
);

-- Whatever was committed at or after a waypoint's time lies at or after its position. The replay window starts at the first.
CREATE TABLE walrelay.waypoints (
    pipeline text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    history  uuid NOT NULL,
    at       timestamptz NOT NULL,
    position pg_lsn NOT NULL,
    -- Why the window goes no further back, if it was cut short here.
    note     text NOT NULL,
    PRIMARY KEY (pipeline, at)
);

-- The replays that are under way, and the latest that have ended. state.Replay describes the columns.
CREATE TABLE walrelay.replays (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pipeline     text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    sink         text NOT NULL,
    wording      text NOT NULL,
    since        timestamptz NOT NULL,
    until        timestamptz NOT NULL,
    tables       text[] NOT NULL,
    state        text NOT NULL DEFAULT 'pending',
    note         text NOT NULL DEFAULT '',
    restart      pg_lsn NOT NULL,
    passed       text NOT NULL,
    through      text NOT NULL DEFAULT '0/0:0',
    reached      timestamptz,
    sent         bigint NOT NULL DEFAULT 0,
    parked       bigint NOT NULL DEFAULT 0,
    requested_at timestamptz NOT NULL DEFAULT now(),
    ended_at     timestamptz
);

-- A verdict also tells its job how to go on. state.Feedback describes the columns.
ALTER TABLE walrelay.chunk_verdicts
    ADD COLUMN crowding real NOT NULL DEFAULT 0,
    ADD COLUMN strained boolean NOT NULL DEFAULT false;
