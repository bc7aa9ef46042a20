"""The database's layout. A released migration is never edited: a change is a new one at the end.

Marks that every run rewrites are 0, 1 or a time of fixed length, so that an unchanged run moves no record
and the file does not grow.
"""

from qda_crawler.store.history_tables import TABLES

#: "QDAC", in the file's header, so that another program's database is never taken for ours.
APPLICATION_ID = 0x51444143

_CORE = (
    """CREATE TABLE sites (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        key TEXT NOT NULL,      -- JSON: the names of the key's fields
        types TEXT NOT NULL,    -- JSON: field name to type, in column order
        vars TEXT NOT NULL,     -- JSON: the fields that are vars
        reading TEXT NOT NULL   -- digest of how the site file reads pages
    )""",
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        site TEXT NOT NULL,
        status TEXT NOT NULL,
        reason TEXT,
        started TEXT NOT NULL,
        finished TEXT,
        pages_fetched INTEGER NOT NULL DEFAULT 0,
        pages_unchanged INTEGER NOT NULL DEFAULT 0,
        pages_skipped INTEGER NOT NULL DEFAULT 0,
        pages_failed INTEGER NOT NULL DEFAULT 0,
        rows_added INTEGER NOT NULL DEFAULT 0,
        rows_changed INTEGER NOT NULL DEFAULT 0,
        rows_removed INTEGER NOT NULL DEFAULT 0,
        rejects INTEGER NOT NULL DEFAULT 0,
        duplicates INTEGER NOT NULL DEFAULT 0,
        false_positives INTEGER NOT NULL DEFAULT 0,
        urls_known INTEGER NOT NULL DEFAULT 0,
        bytes INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE rejects (
        site TEXT NOT NULL,
        run INTEGER NOT NULL REFERENCES runs,
        url TEXT,
        field TEXT,
        raw TEXT,
        reason TEXT NOT NULL
    )""",
    "CREATE INDEX rejects_by_run ON rejects (run)",
    """CREATE TABLE listings (
        id INTEGER PRIMARY KEY,
        site INTEGER NOT NULL REFERENCES sites,
        name TEXT NOT NULL,
        whole INTEGER NOT NULL DEFAULT 0,    -- its last pass lost no page
        settled INTEGER NOT NULL DEFAULT 0,  -- 2: read for good; 1: looked empty once
        found INTEGER NOT NULL DEFAULT 0,    -- rows in its last accepted pass
        trail TEXT NOT NULL DEFAULT '[]',    -- JSON: where each of its pages was
        bare_end INTEGER NOT NULL DEFAULT 0, -- the page past its last has no table or rows at all
        UNIQUE (site, name)
    )""",
    """CREATE TABLE pages (
        id INTEGER PRIMARY KEY,
        site INTEGER NOT NULL REFERENCES sites,
        identity BLOB NOT NULL,
        url TEXT NOT NULL,
        first_run INTEGER NOT NULL,
        listing INTEGER NOT NULL,
        due INTEGER NOT NULL,                -- fetch it whatever its age
        unfinished INTEGER NOT NULL,         -- done by a run that has not reached its end
        missed INTEGER NOT NULL,             -- the last whole pass did not reach it
        fetched TEXT,
        etag TEXT,
        modified TEXT,
        content BLOB,                        -- zlib of JSON: what it held, for replay
        UNIQUE (site, identity)
    )""",
    "CREATE TABLE urls (id INTEGER PRIMARY KEY, url TEXT NOT NULL UNIQUE)",
    """CREATE TABLE keys (
        id INTEGER PRIMARY KEY,
        site INTEGER NOT NULL REFERENCES sites,
        key TEXT NOT NULL,
        UNIQUE (site, key)
    )""",
    """CREATE TABLE versions (
        key INTEGER NOT NULL REFERENCES keys,
        metric TEXT NOT NULL,
        run INTEGER NOT NULL REFERENCES runs,
        value NUMERIC,
        unit TEXT,
        raw TEXT,
        url INTEGER NOT NULL REFERENCES urls,
        valid_from TEXT NOT NULL,
        valid_to TEXT,
        PRIMARY KEY (key, metric, run)
    ) WITHOUT ROWID""",
    """CREATE TABLE changes (
        run INTEGER NOT NULL REFERENCES runs,
        key INTEGER NOT NULL REFERENCES keys,
        kind TEXT NOT NULL,                  -- added, changed or removed
        time TEXT NOT NULL,
        url INTEGER NOT NULL REFERENCES urls,
        old TEXT,                            -- JSON: field to value; for `changed`, those that changed
        new TEXT,
        old_units TEXT,                      -- JSON: field to unit
        new_units TEXT,
        PRIMARY KEY (run, key, kind)
    ) WITHOUT ROWID""",
    """CREATE VIEW metrics AS
        SELECT sites.name AS site, keys.key AS key, metric, value, unit, raw, urls.url AS url,
               valid_from, valid_to
        FROM versions
        JOIN keys ON keys.id = versions.key
        JOIN sites ON sites.id = keys.site
        LEFT JOIN urls ON urls.id = versions.url""",
)

_PENDING_ALERTS = (
    """CREATE TABLE untold (
        run INTEGER PRIMARY KEY REFERENCES runs,
        printed INTEGER NOT NULL DEFAULT 0   -- its alerts were printed, but no address took them
    )""",
)

_SEARCH = (
    """CREATE TABLE search_sites (
        site INTEGER PRIMARY KEY REFERENCES sites,
        text_changed INTEGER NOT NULL,       -- since the last refresh
        graph_changed INTEGER NOT NULL,
        template TEXT NOT NULL               -- JSON: the lines that its pages repeat, each after its kind
    )""",
    # A query reads this for every match, so it is narrow.
    """CREATE TABLE search_pages (
        page INTEGER PRIMARY KEY REFERENCES pages,
        site INTEGER NOT NULL REFERENCES sites,
        pagerank REAL NOT NULL DEFAULT 0.5   -- a multiple of the site's average
    )""",
    """CREATE TABLE search_links (
        page INTEGER PRIMARY KEY REFERENCES search_pages,
        digest BLOB NOT NULL,                -- of all that was read from the page
        url TEXT NOT NULL,
        requested TEXT NOT NULL,             -- its address before redirects
        links BLOB NOT NULL                  -- zlib of JSON: canonical address and text of each
    )""",
    """CREATE TABLE search_entries (
        page INTEGER PRIMARY KEY REFERENCES search_pages,
        title TEXT NOT NULL,
        sketch BLOB NOT NULL,
        kinds TEXT NOT NULL,
        lines BLOB NOT NULL,                 -- this and the next two: zlib of lines of text
        anchors BLOB NOT NULL,
        terms BLOB NOT NULL                  -- what search_index was given, a line a column
    )""",
    """CREATE VIRTUAL TABLE search_index USING fts5(
        title, headings, labels, body, anchors, navigation, content = '', tokenize = "ascii tokenchars '_~'"
    )""",
)

_SITE_MEMORY = (
    # JSON: see `sites.SiteMemory`.
    "ALTER TABLE sites ADD COLUMN memory TEXT NOT NULL DEFAULT '{}'",
    # It is 0 if the site file no longer has this listing.
    "ALTER TABLE listings ADD COLUMN listed INTEGER NOT NULL DEFAULT 1",
    # The seconds that the answer had spent in caches when it was fetched.
    "ALTER TABLE pages ADD COLUMN age INTEGER NOT NULL DEFAULT 0",
)

_KEPT_PAGES = (
    """CREATE TABLE bodies (
        id INTEGER PRIMARY KEY,
        site INTEGER NOT NULL REFERENCES sites,
        sha256 BLOB NOT NULL,
        size INTEGER NOT NULL,
        number INTEGER NOT NULL,             -- how many versions of its page came before it
        base INTEGER,                        -- the body that it is compressed against
        data BLOB NOT NULL,                  -- a Zstandard frame
        UNIQUE (site, sha256)
    )""",
    "CREATE INDEX bodies_without_base ON bodies (site, size) WHERE base IS NULL",
    # See `kept_pages.KeptPage`.
    """CREATE TABLE kept_pages (
        id INTEGER PRIMARY KEY,
        site INTEGER NOT NULL REFERENCES sites,
        identity BLOB NOT NULL,
        run INTEGER NOT NULL,
        until INTEGER,
        state TEXT NOT NULL,
        role TEXT NOT NULL,
        listing INTEGER NOT NULL,
        rank TEXT NOT NULL,
        cells TEXT NOT NULL,
        url TEXT NOT NULL,
        requested TEXT,
        fetched TEXT NOT NULL,
        body INTEGER,
        response TEXT,
        fields TEXT NOT NULL,
        rejects INTEGER NOT NULL,
        reading TEXT NOT NULL
    )""",
    "CREATE INDEX kept_pages_by_identity ON kept_pages (site, identity)",
    "CREATE INDEX kept_pages_in_effect ON kept_pages (site, identity, cells) WHERE until IS NULL",
    # The runs from `run` to before `until` read the listing to its end: see `passes`.
    """CREATE TABLE passes (
        site INTEGER NOT NULL REFERENCES sites,
        listing INTEGER NOT NULL,
        run INTEGER NOT NULL,
        until INTEGER,
        mode TEXT NOT NULL,
        PRIMARY KEY (site, listing, run)
    ) WITHOUT ROWID""",
    # The key and the fields that a site had before a run changed them, as in `sites`.
    """CREATE TABLE earlier_shapes (
        run INTEGER PRIMARY KEY REFERENCES runs,
        key TEXT NOT NULL,
        types TEXT NOT NULL,
        vars TEXT NOT NULL
    )""",
    # The kept page that the row was read from. `kind` may now also be `corrected` or `withdrawn`.
    "ALTER TABLE changes ADD COLUMN page INTEGER",
    # The identity of the listing's page, if some of the row's fields were read there.
    "ALTER TABLE changes ADD COLUMN linked_from BLOB",
    "CREATE INDEX changes_by_key ON changes (key)",
)

# A schedule asks for each site's last run and last change, of which a year can bring millions.
_RUN_INDEXES = (
    "CREATE INDEX runs_by_site ON runs (site)",
    "CREATE INDEX runs_with_changes ON runs (site) WHERE rows_added + rows_changed + rows_removed",
)

_VOTES = (
    """CREATE TABLE votes (
        terms TEXT NOT NULL UNIQUE,          -- JSON: see `votes.Vote`
        query TEXT NOT NULL,
        pages TEXT NOT NULL                  -- JSON: URL to node, best first
    )""",
    "CREATE INDEX search_links_by_url ON search_links (url)",
)

_ONE_HISTORY = (
    "DROP VIEW metrics",
    *(
        f"DROP TABLE {name}"
        for name in ("versions", "changes", "keys", "urls", "kept_pages", "passes", "earlier_shapes")
    ),
    "ALTER TABLE untold RENAME TO pending_alerts",
    "ALTER TABLE pending_alerts RENAME COLUMN printed TO is_printed",
    *(f"ALTER TABLE sites DROP COLUMN {name}" for name in ("key", "types", "vars")),
    "ALTER TABLE sites RENAME COLUMN reading TO extraction_digest",
    "ALTER TABLE listings RENAME COLUMN whole TO is_whole",
    "ALTER TABLE listings RENAME COLUMN found TO rows_found",
    "ALTER TABLE listings RENAME COLUMN trail TO page_positions",
    "ALTER TABLE listings RENAME COLUMN bare_end TO ends_without_table",
    "ALTER TABLE listings RENAME COLUMN listed TO is_listed",
    "ALTER TABLE pages RENAME COLUMN due TO is_due",
    "ALTER TABLE pages RENAME COLUMN unfinished TO is_unfinished",
    "ALTER TABLE pages RENAME COLUMN missed TO was_missed",
    # The record in `row_sources` for the reading that `content` is from.
    "ALTER TABLE pages ADD COLUMN source INTEGER",
    *TABLES,
)

#: Migration n takes `PRAGMA user_version` from n - 1 to n. Each site also has a table `rows_ID`: see `sites`.
#: Migrations only add to the layout. `database.reading` relies on that to read an older file without migrating it.
MIGRATIONS = (_CORE, _PENDING_ALERTS, _SEARCH, _SITE_MEMORY, _KEPT_PAGES, _RUN_INDEXES, _VOTES, _ONE_HISTORY)
