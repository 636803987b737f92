// The API's answers, as far as the dashboard reads them.

interface Stats {
  uptime_seconds: number;
  version: string;
  slot_name: string;
  publication: string;
  ready: boolean;
  streaming: boolean;
  standby: boolean;
  stalled: boolean;
  trusted: boolean;
  reasons: string[];
  current_lsn: string;
  retained_wal_bytes: number;
  wal_budget_bytes: number;
  changes_total: number;
  sinks: Sink[];
  table_changes: Activity[];
  sync: Copy[];
  flows: Flow[];
  backfill: Backfill[];
  backfill_enabled: boolean;
  dlq: { enabled: boolean; entries: number };
  store_error?: string;
}

type SinkState =
  | "gap" | "paused" | "stalled" | "idle" | "failing" | "stale" | "catching_up" | "behind" | "parked" | "syncing" | "healthy";

interface Sink {
  name: string;
  kind: string;
  state: SinkState;
  healthy: boolean;
  breaker_state: string;
  delivered: number;
  filtered: number;
  parked: number;
  parked_error?: string;
  lag_bytes: number;
  lag_seconds: number;
  last_error?: string;
  last_error_at?: string;
  paused_at?: string;
  stuck?: { event_id: string; table: string };
  gap?: { from: string; to: string; oldest: string; newest: string };
}

interface TableName {
  schema: string;
  table: string;
}

interface Copy extends TableName {
  sink: string;
  state: "in_sync" | "syncing" | "stale";
  cause?: string;
  remedy?: string;
}

interface Counts {
  delivered: number;
  filtered: number;
  parked: number;
}

interface Flow extends TableName, Counts {
  sink: string;
  parked_error?: string;
}

interface Activity {
  table: string;
  insert: number;
  update: number;
  delete: number;
  read: number;
  truncate: number;
  total: number;
}

interface Backfill extends TableName {
  id: number;
  state: string;
  sinks: string[];
  where?: string;
  rebuild?: string;
  rows_copied: number;
  rows_estimated: number;
  completed_at?: string;
  error?: string;
  parked?: number;
  parked_error?: string;
}

interface Sample {
  t: number;
  changes_total: number;
  wal_lag_bytes: number;
  sink_lag_bytes?: Record<string, number>;
}

interface SchemaChange extends TableName {
  summary: string;
  breaking: boolean;
  lsn: string;
  timestamp: string;
}

interface DeadLetter extends TableName {
  id: string;
  key?: string;
  sink: string;
  operation: string;
  error: string;
  attempts: number;
  last_failed_at: string;
}

interface LetterPage {
  entries: DeadLetter[];
  total: number;
  cursor?: number;
  next?: number;
  newer?: number;
}

interface RetryResult {
  succeeded: number;
  failed: number;
  held?: Record<string, string>;
}

interface SinkDetail {
  documents: boolean;
  rules: RuleSet[];
  errors: { error: string; first_at: string; last_at: string; count: number }[];
  verification?: Verification;
  indexes: Index[];
  store_error?: string;
}

interface RuleSet {
  table: string;
  rules: { name: string; value: string }[];
}

interface Verification {
  repair: boolean;
  started_at: string;
  ended_at?: string;
  findings?: Finding[];
  error?: string;
}

interface Finding extends TableName {
  rows: number;
  missing: Drift;
  stale: Drift;
  extra: Drift;
  unchecked: number;
  remaining: number;
}

interface Drift {
  count: number;
  examples?: string[];
}

interface Index {
  name: string;
  tables: string[];
  rebuild?: string;
  since?: string;
  note?: string;
}

interface Replays {
  window: { seconds: number; start: string | null; note: string };
  replays: Replay[];
}

interface Replay {
  id: number;
  sink: string;
  since: string;
  until: string;
  tables: string[] | null;
  state: string;
  note: string;
  sent: number;
  parked: number;
  reached: string | null;
}

/** JSON that is kept as text, because parsing it would round large numbers. */
type RawJSON = string;

interface Explanation {
  table: string;
  key: { column: string; value: string }[] | null;
  row: "found" | "not_found" | "unpublished" | "not_read";
  notes?: string[];
  sinks: SinkExplanation[];
}

type Verdict = "sent" | "filtered" | "never" | "depends" | "fails";

interface Outcome {
  takes: boolean;
  why?: string;
  filters?: string[];
  verdict?: Verdict;
  operations?: Record<string, Verdict>;
  messages?: Message[];
  error?: string;
  notes?: string[];
}

interface SinkExplanation extends Outcome {
  name: string;
  format: string;
  document?: HeldDocument;
  dead_letters?: { id: string; operation: string; error: string; last_failed_at: string }[];
  preview?: Outcome & { same: boolean; differences?: Difference[] };
}

interface HeldDocument {
  state: "in_step" | "absent" | "kept" | "missing" | "stale" | "extra" | "unknown";
  held?: RawJSON;
  differences?: Difference[];
  error?: string;
  remedy?: string;
}

interface Difference {
  field: string;
  from?: RawJSON;
  to?: RawJSON;
}

interface Message {
  id?: string;
  time?: string;
  operation: string;
  table: string;
  key?: string;
  document_id?: string;
  record_key?: string;
  payload?: RawJSON;
  notice?: string;
}

// The dashboard's own types.

type Child = Node | string | false | undefined;

type Tone = "good" | "warn" | "bad" | "busy" | "plain";

interface Look {
  tone: Tone;
  label: string;
}

/** One table in one sink. */
interface Pair extends TableName, Counts {
  sink: string;
  state: SinkState;
  cause: string;
}

/** A view draws a page from what was fetched, and from what the user has typed or chosen since. */
type View = () => Child[];

/** A page fetches what else it needs, and returns its view. */
type Page = (stats: Stats, params: URLSearchParams) => Promise<View>;
