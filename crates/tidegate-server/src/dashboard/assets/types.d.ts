// What the admin listener answers. Times are Unix seconds unless a name says otherwise.

/** Requests in each step of time, oldest first. */
export interface Series {
  allowed: number[];
  refused: number[];
  shadow_refused: number[];
}

export type RuleState = "enabled" | "shadow" | "disabled";

export interface Who {
  id: string;
  label?: string;
  address?: string;
}

export interface TopClient extends Who {
  rule: string;
  count: number;
}

export interface Overview {
  /** The rule that `series` and `top` are about, or null for all. */
  rule: string | null;
  step: number;
  until: number;
  /** How many seconds of history the node has. */
  recorded: number;
  series: Series;
  rules: { name: string; limit: string; terms: string; state: RuleState; series: Series }[];
  rule_count: number;
  top: Record<"requests" | "refused" | "shadow_refused", TopClient[]>;
  health: Health;
}

export interface Store {
  name: string;
  is_up: boolean;
  shards: { address: string; is_up: boolean; error: string | null }[];
  round_trip_ms: number | null;
  failures: number;
  backlog: number;
  lag_ms: number;
}

export interface Health {
  node: string;
  version: string;
  region: string | null;
  keys: number;
  degraded: number;
  records: number;
  bans: number;
  stores: Store[];
  region_links: Store[];
  upstreams: { address: string; is_up: boolean }[];
  problems: string[];
}

export interface Rules {
  digest: string;

  nodes: { node: string; region?: string; regions?: string[]; version?: number; digest: string; error?: string }[];
}

export interface RuleUsage extends Who {
  rule: string;
  key: string[];
  store_down: boolean;
  kind: "limit" | "quota" | "concurrent";
  state: RuleState;
  limit: number | null;
  remaining: number | null;
  reset_at: number | null;
  blocked: boolean;
}

export interface ClientRecord {
  attribute: string;
  id: string;
  tier?: string;
  limits?: Record<string, string>;
  label?: string;
  account?: string;
  anchor_day?: number;
  home?: string;
  expires_at?: number;
}

export interface Usage {
  blocked: boolean;
  on_block_list: boolean;
  unchecked?: { rule: string; key: string[] }[];
  rules: RuleUsage[];
  bans: { until: number; rule?: string; reason?: string }[];
  records: ClientRecord[];
  denials: { rule: string; count: number; last_at: number }[];
}

export interface Bucket {
  allowed: boolean;
  limit: number;
  remaining: number;
  retry_after: number | null;
}

/** Times are from the window boundary. */
export interface Burst {
  window_ms: number;
  algorithms: {
    algorithm: string;
    requests: { at_ms: number; allowed: boolean; delay_ms: number }[];
    most_in_a_window: number;
  }[];
}
