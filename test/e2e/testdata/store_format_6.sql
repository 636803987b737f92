-- A state store as the first release left it. Never change this file: add another beside it.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA walrelay;
COMMENT ON SCHEMA walrelay IS 'created by walrelay';
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE walrelay.backfill_jobs (
    pipeline text NOT NULL,
    id text NOT NULL,
    alive_until timestamp with time zone NOT NULL
);
CREATE TABLE walrelay.backfill_launches (
    pipeline text NOT NULL,
    id text NOT NULL,
    jobs integer NOT NULL,
    awaited integer NOT NULL,
    deadline timestamp with time zone
);
CREATE TABLE walrelay.backfill_ranges (
    id bigint NOT NULL,
    backfill bigint NOT NULL,
    step text NOT NULL,
    after_key text[],
    through_key text[],
    holder uuid,
    lease_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL
);
ALTER TABLE walrelay.backfill_ranges ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME walrelay.backfill_ranges_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE walrelay.backfills (
    id bigint NOT NULL,
    pipeline text NOT NULL,
    table_id oid NOT NULL,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    sinks text[] NOT NULL,
    condition text NOT NULL,
    prune text[] NOT NULL,
    closes_gap boolean NOT NULL,
    await_writers boolean NOT NULL,
    state text NOT NULL,
    error text DEFAULT ''::text NOT NULL,
    key_columns text[],
    rows_copied bigint DEFAULT 0 NOT NULL,
    rows_estimate bigint DEFAULT 0 NOT NULL,
    started_at timestamp with time zone,
    completed_at timestamp with time zone
);
ALTER TABLE walrelay.backfills ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME walrelay.backfills_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE UNLOGGED TABLE walrelay.chunk_verdicts (
    token text NOT NULL,
    rejection text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE walrelay.cursors (
    pipeline text NOT NULL,
    sink text NOT NULL,
    passed text NOT NULL,
    written text DEFAULT '0/0:0'::text NOT NULL
);
CREATE TABLE walrelay.dead_letter_turns (
    pipeline text NOT NULL,
    sink text NOT NULL,
    holder uuid NOT NULL,
    lease_until timestamp with time zone NOT NULL,
    succeeded bigint DEFAULT 0 NOT NULL,
    failed bigint DEFAULT 0 NOT NULL
);
CREATE TABLE walrelay.dead_letters (
    sequence bigint NOT NULL,
    pipeline text NOT NULL,
    history uuid NOT NULL,
    sink text NOT NULL,
    event_id text NOT NULL,
    table_id oid NOT NULL,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    operation text NOT NULL,
    lsn pg_lsn NOT NULL,
    subjects text[] NOT NULL,
    content bytea NOT NULL,
    error text NOT NULL,
    cause text NOT NULL,
    attempts integer NOT NULL,
    retries integer DEFAULT 0 NOT NULL,
    first_failed_at timestamp with time zone DEFAULT now() NOT NULL,
    last_failed_at timestamp with time zone DEFAULT now() NOT NULL,
    retry_at timestamp with time zone
);
ALTER TABLE walrelay.dead_letters ALTER COLUMN sequence ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME walrelay.dead_letters_sequence_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE walrelay.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE walrelay.pipelines (
    name text NOT NULL,
    term bigint DEFAULT 0 NOT NULL,
    term_began timestamp with time zone DEFAULT now() NOT NULL,
    history uuid DEFAULT gen_random_uuid() NOT NULL,
    after_gap boolean DEFAULT false NOT NULL,
    source jsonb,
    checkpoint pg_lsn,
    gap jsonb,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    first_look text DEFAULT 'adopted'::text,
    unseen jsonb,
    made_slot boolean DEFAULT false NOT NULL
);
CREATE TABLE walrelay.schema_changes (
    sequence bigint NOT NULL,
    pipeline text NOT NULL,
    change jsonb NOT NULL,
    announced boolean DEFAULT false NOT NULL
);
ALTER TABLE walrelay.schema_changes ALTER COLUMN sequence ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME walrelay.schema_changes_sequence_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE walrelay.shapes (
    pipeline text NOT NULL,
    table_id oid NOT NULL,
    "position" text NOT NULL,
    shape jsonb NOT NULL
);
CREATE UNLOGGED TABLE walrelay.staged_chunks (
    token text NOT NULL,
    content bytea NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ONLY walrelay.staged_chunks ALTER COLUMN content SET STORAGE EXTERNAL;
CREATE TABLE walrelay.table_gaps (
    pipeline text NOT NULL,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    cause text NOT NULL
);
CREATE TABLE walrelay.tables (
    pipeline text NOT NULL,
    id oid NOT NULL,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    root_id oid NOT NULL,
    key_columns text[],
    key_numbers text NOT NULL,
    columns jsonb,
    names jsonb,
    membership text NOT NULL,
    dropped_at timestamp with time zone,
    readers jsonb
);
INSERT INTO walrelay.backfill_jobs (pipeline, id, alive_until) VALUES ('cdc_demo_slot', 'SUADQ5DKK4CSHL7U2VBILTAGAT', '2026-12-25 15:16:21.13039+00');
INSERT INTO walrelay.backfill_jobs (pipeline, id, alive_until) VALUES ('cdc_demo_slot', 'TK6N54U5N7BIZJF6C3QEHTF4FD', '2026-12-25 15:16:24.157337+00');
INSERT INTO walrelay.backfill_launches (pipeline, id, jobs, awaited, deadline) VALUES ('cdc_demo_slot', '846454976d', 2, 1, '2026-12-25 15:21:21.409621+00');
INSERT INTO walrelay.backfill_ranges (id, backfill, step, after_key, through_key, holder, lease_until) OVERRIDING SYSTEM VALUE VALUES (4, 2, 'copy', '{10}', NULL, NULL, '2026-12-25 15:16:24.14786+00');
INSERT INTO walrelay.backfills (id, pipeline, table_id, schema_name, table_name, sinks, condition, prune, closes_gap, await_writers, state, error, key_columns, rows_copied, rows_estimate, started_at, completed_at) OVERRIDING SYSTEM VALUE VALUES (1, 'cdc_demo_slot', 16392, 'public', 'gone', '{redis-stream}', '', '{}', false, false, 'done', '', '{id}', 1, 1, '2026-12-25 15:16:20.822572+00', '2026-12-25 15:16:20.979875+00');
INSERT INTO walrelay.backfills (id, pipeline, table_id, schema_name, table_name, sinks, condition, prune, closes_gap, await_writers, state, error, key_columns, rows_copied, rows_estimate, started_at, completed_at) OVERRIDING SYSTEM VALUE VALUES (2, 'cdc_demo_slot', 16385, 'public', 't', '{redis-stream}', '', '{}', false, false, 'running', '', '{id}', 10, 30, '2026-12-25 15:16:22.018516+00', NULL);
INSERT INTO walrelay.chunk_verdicts (token, rejection, created_at) VALUES ('JBBLY24HCJXUV7ERQ2B7VKPFI2', '', '2026-12-25 15:16:24.121641+00');
INSERT INTO walrelay.cursors (pipeline, sink, passed, written) VALUES ('cdc_demo_slot', 'redis-stream', '0/1955AB8:0', '0/19553D8:11');
INSERT INTO walrelay.cursors (pipeline, sink, passed, written) VALUES ('cdc_demo_slot', 'webhook', '0/1955AB8:0', '0/19548D8:30');
INSERT INTO walrelay.dead_letter_turns (pipeline, sink, holder, lease_until, succeeded, failed) VALUES ('cdc_demo_slot', 'webhook', '7a247bb1-ce45-4d4b-996f-1b2c82850bec', '2026-12-25 15:16:20.101589+00', 0, 2);
INSERT INTO walrelay.dead_letters (sequence, pipeline, history, sink, event_id, table_id, schema_name, table_name, operation, lsn, subjects, content, error, cause, attempts, retries, first_failed_at, last_failed_at, retry_at) OVERRIDING SYSTEM VALUE VALUES (1, 'cdc_demo_slot', 'fed3efa5-01cd-4e80-ab92-cfe6b8cb5cb2', 'webhook', '0/1954D98:1', 16385, 'public', 't', 'INSERT', '0/1954CE8', '{}', '\x7b22706f736974696f6e223a22302f313935344439383a31222c226f70223a22494e53455254222c226c736e223a32363536313736382c22786964223a3733312c22636f6d6d69745f74696d65223a22323032362d31322d32355431353a31363a31392e3435303838345a222c22736368656d61223a227075626c6963222c227461626c65223a2274222c227461626c655f6964223a31363338352c22636f6c756d6e73223a5b7b226e616d65223a226964222c2274797065223a7b226f6964223a32302c226e616d65223a22696e7438227d2c226964656e74697479223a747275657d2c7b226e616d65223a226e222c2274797065223a7b226f6964223a32332c226e616d65223a22696e7434227d7d2c7b226e616d65223a22626f6479222c2274797065223a7b226f6964223a32357d7d2c7b226e616d65223a22616d6f756e7473222c2274797065223a7b226f6964223a313233312c226e616d65223a225f6e756d65726963222c22656c656d656e74223a7b226f6964223a313730302c226e616d65223a226e756d65726963227d2c2264656c696d69746572223a34347d7d5d2c226b6579223a5b305d2c226f6c64223a6e756c6c2c226e6577223a5b7b2274657874223a224f5441774e7a45354f5449314e4463304d446b354d773d3d227d2c7b226e756c6c223a747275657d2c7b2274657874223a224e4745354f5455314e3255304d444d7a597a4d314d7a6c6b5a544a6c596a59314e4463794d4445335932466b4e5759354e5455335a6a64684d4459794e5745774f575978597a4e6d4e6d5579596d45324f574d3059773d3d227d2c7b2274657874223a22657a45754d544173546c564d5448303d227d5d2c226d61736b6564223a5b22626f6479225d7d', 'the receiver answered 422 Unprocessable Entity', 'the receiver answered 422 Unprocessable Entity', 2, 1, '2026-12-25 15:16:19.4622+00', '2026-12-25 15:16:20.068139+00', NULL);
INSERT INTO walrelay.dead_letters (sequence, pipeline, history, sink, event_id, table_id, schema_name, table_name, operation, lsn, subjects, content, error, cause, attempts, retries, first_failed_at, last_failed_at, retry_at) OVERRIDING SYSTEM VALUE VALUES (2, 'cdc_demo_slot', 'fed3efa5-01cd-4e80-ab92-cfe6b8cb5cb2', 'webhook', '0/1954E10:1', 16385, 'public', 't', 'DELETE', '0/1954DC8', '{}', '\x7b22706f736974696f6e223a22302f313935344531303a31222c226f70223a2244454c455445222c226c736e223a32363536313939322c22786964223a3733322c22636f6d6d69745f74696d65223a22323032362d31322d32355431353a31363a31392e3435333934355a222c22736368656d61223a227075626c6963222c227461626c65223a2274222c227461626c655f6964223a31363338352c22636f6c756d6e73223a5b7b226e616d65223a226964222c2274797065223a7b226f6964223a32302c226e616d65223a22696e7438227d2c226964656e74697479223a747275657d2c7b226e616d65223a226e222c2274797065223a7b226f6964223a32332c226e616d65223a22696e7434227d7d2c7b226e616d65223a22626f6479222c2274797065223a7b226f6964223a32357d7d2c7b226e616d65223a22616d6f756e7473222c2274797065223a7b226f6964223a313233312c226e616d65223a225f6e756d65726963222c22656c656d656e74223a7b226f6964223a313730302c226e616d65223a226e756d65726963227d2c2264656c696d69746572223a34347d7d5d2c226b6579223a5b305d2c226f6c64223a5b7b2274657874223a224d7a413d227d2c6e756c6c2c6e756c6c2c6e756c6c5d2c226e6577223a6e756c6c2c226d61736b6564223a5b22626f6479225d7d', 'the receiver answered 422 Unprocessable Entity', 'the receiver answered 422 Unprocessable Entity', 2, 1, '2026-12-25 15:16:19.481549+00', '2026-12-25 15:16:20.085119+00', NULL);
INSERT INTO walrelay.migrations (version, applied_at) VALUES (1, '2026-12-25 15:16:19.065466+00');
INSERT INTO walrelay.migrations (version, applied_at) VALUES (2, '2026-12-25 15:16:19.091058+00');
INSERT INTO walrelay.migrations (version, applied_at) VALUES (3, '2026-12-25 15:16:19.104726+00');
INSERT INTO walrelay.migrations (version, applied_at) VALUES (4, '2026-12-25 15:16:19.115086+00');
INSERT INTO walrelay.migrations (version, applied_at) VALUES (5, '2026-12-25 15:16:19.120229+00');
INSERT INTO walrelay.migrations (version, applied_at) VALUES (6, '2026-12-25 15:16:19.127032+00');
INSERT INTO walrelay.pipelines (name, term, term_began, history, after_gap, source, checkpoint, gap, updated_at, first_look, unseen, made_slot) VALUES ('cdc_demo_slot', 1, '2026-12-25 15:16:19.146311+00', 'fed3efa5-01cd-4e80-ab92-cfe6b8cb5cb2', false, '{"kind": "pgoutput", "timeline": 1, "system_id": "7723260763707079379", "database_id": 16384, "publications": {"cdc_demo_publication": 16397, "cdc_demo_publication_inserts": 16398}}', '0/1955AB8', NULL, '2026-12-25 15:16:27.575458+00', NULL, NULL, true);
INSERT INTO walrelay.schema_changes (sequence, pipeline, change, announced) OVERRIDING SYSTEM VALUE VALUES (1, 'cdc_demo_slot', '{"lsn": "0/1954D98", "kinds": ["column_added"], "table": "t", "schema": "public", "summary": "added amounts", "breaking": false, "timestamp": "2026-12-25T15:16:19.450884Z", "key_columns": ["id"], "relation_id": 16385, "added_columns": [{"name": "amounts", "type": "_numeric", "type_oid": 1231, "part_of_key": false}], "transaction_id": 731, "replica_identity": "d"}', true);
INSERT INTO walrelay.schema_changes (sequence, pipeline, change, announced) OVERRIDING SYSTEM VALUE VALUES (2, 'cdc_demo_slot', '{"lsn": "0/1955648", "kinds": ["table_unpublished"], "table": "gone", "schema": "public", "summary": "was taken out of the publication", "breaking": true, "timestamp": "2026-12-25T15:16:27.522983975Z", "relation_id": 16392, "transaction_id": 0, "replica_identity": ""}', false);
INSERT INTO walrelay.shapes (pipeline, table_id, "position", shape) VALUES ('cdc_demo_slot', 16392, '0/1953960:0', '{"key": ["id"], "table": "gone", "schema": "public", "columns": [{"name": "id", "type": "int4", "type_oid": 23, "part_of_key": true}], "replica_identity": "d"}');
INSERT INTO walrelay.shapes (pipeline, table_id, "position", shape) VALUES ('cdc_demo_slot', 16385, '0/1954D98:1', '{"key": ["id"], "table": "t", "schema": "public", "columns": [{"name": "id", "type": "int8", "type_oid": 20, "part_of_key": true}, {"name": "n", "type": "int4", "type_oid": 23, "part_of_key": false}, {"name": "body", "type": "text", "type_oid": 25, "part_of_key": false}, {"name": "amounts", "type": "_numeric", "type_oid": 1231, "part_of_key": false}], "replica_identity": "d"}');
INSERT INTO walrelay.table_gaps (pipeline, schema_name, table_name, cause) VALUES ('cdc_demo_slot', 'public', 'gone', 'was taken out of the publication');
INSERT INTO walrelay.tables (pipeline, id, schema_name, table_name, root_id, key_columns, key_numbers, columns, names, membership, dropped_at, readers) VALUES ('cdc_demo_slot', 16385, 'public', 't', 16385, '{id}', '1', '{"1": ["id"], "2": ["n"], "3": ["body"], "4": ["amounts"]}', '[{"Name": "t", "Schema": "public"}]', 'tttt:16400', NULL, '{"webhook": false, "redis-stream": false}');
INSERT INTO walrelay.tables (pipeline, id, schema_name, table_name, root_id, key_columns, key_numbers, columns, names, membership, dropped_at, readers) VALUES ('cdc_demo_slot', 16392, 'public', 'gone', 16392, '{id}', '1', '{"1": ["id"]}', '[{"Name": "gone", "Schema": "public"}]', '', NULL, NULL);
SELECT pg_catalog.setval('walrelay.backfill_ranges_id_seq', 4, true);
SELECT pg_catalog.setval('walrelay.backfills_id_seq', 2, true);
SELECT pg_catalog.setval('walrelay.dead_letters_sequence_seq', 2, true);
SELECT pg_catalog.setval('walrelay.schema_changes_sequence_seq', 2, true);
ALTER TABLE ONLY walrelay.backfill_jobs
    ADD CONSTRAINT backfill_jobs_pkey PRIMARY KEY (pipeline, id);
ALTER TABLE ONLY walrelay.backfill_launches
    ADD CONSTRAINT backfill_launches_pkey PRIMARY KEY (pipeline);
ALTER TABLE ONLY walrelay.backfill_ranges
    ADD CONSTRAINT backfill_ranges_pkey PRIMARY KEY (id);
ALTER TABLE ONLY walrelay.backfills
    ADD CONSTRAINT backfills_pkey PRIMARY KEY (id);
ALTER TABLE ONLY walrelay.chunk_verdicts
    ADD CONSTRAINT chunk_verdicts_pkey PRIMARY KEY (token);
ALTER TABLE ONLY walrelay.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (pipeline, sink);
ALTER TABLE ONLY walrelay.dead_letter_turns
    ADD CONSTRAINT dead_letter_turns_pkey PRIMARY KEY (pipeline, sink);
ALTER TABLE ONLY walrelay.dead_letters
    ADD CONSTRAINT dead_letters_pipeline_sink_event_id_history_key UNIQUE (pipeline, sink, event_id, history);
ALTER TABLE ONLY walrelay.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (sequence);
ALTER TABLE ONLY walrelay.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY walrelay.pipelines
    ADD CONSTRAINT pipelines_pkey PRIMARY KEY (name);
ALTER TABLE ONLY walrelay.schema_changes
    ADD CONSTRAINT schema_changes_pkey PRIMARY KEY (sequence);
ALTER TABLE ONLY walrelay.shapes
    ADD CONSTRAINT shapes_pkey PRIMARY KEY (pipeline, table_id);
ALTER TABLE ONLY walrelay.staged_chunks
    ADD CONSTRAINT staged_chunks_pkey PRIMARY KEY (token);
ALTER TABLE ONLY walrelay.table_gaps
    ADD CONSTRAINT table_gaps_pkey PRIMARY KEY (pipeline, schema_name, table_name);
ALTER TABLE ONLY walrelay.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (pipeline, id);
CREATE INDEX backfill_ranges_backfill_idx ON walrelay.backfill_ranges USING btree (backfill);
CREATE INDEX backfills_pipeline_table_id_idx ON walrelay.backfills USING btree (pipeline, table_id);
CREATE INDEX dead_letters_pipeline_sink_retry_at_idx ON walrelay.dead_letters USING btree (pipeline, sink, retry_at) WHERE (retry_at IS NOT NULL);
CREATE INDEX dead_letters_subjects_idx ON walrelay.dead_letters USING gin (subjects);
CREATE INDEX schema_changes_pipeline_sequence_idx ON walrelay.schema_changes USING btree (pipeline, sequence);
ALTER TABLE ONLY walrelay.backfill_jobs
    ADD CONSTRAINT backfill_jobs_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.backfill_launches
    ADD CONSTRAINT backfill_launches_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.backfill_ranges
    ADD CONSTRAINT backfill_ranges_backfill_fkey FOREIGN KEY (backfill) REFERENCES walrelay.backfills(id) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.backfills
    ADD CONSTRAINT backfills_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.cursors
    ADD CONSTRAINT cursors_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.dead_letter_turns
    ADD CONSTRAINT dead_letter_turns_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.dead_letters
    ADD CONSTRAINT dead_letters_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.schema_changes
    ADD CONSTRAINT schema_changes_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.shapes
    ADD CONSTRAINT shapes_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.table_gaps
    ADD CONSTRAINT table_gaps_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
ALTER TABLE ONLY walrelay.tables
    ADD CONSTRAINT tables_pipeline_fkey FOREIGN KEY (pipeline) REFERENCES walrelay.pipelines(name) ON DELETE CASCADE;
