package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
)

func (d *diagnosis) checkServer(ctx context.Context) (reached bool) {
	var err error
	if d.server, err = d.catalog.Server(ctx); err == nil {
		d.capacity, err = d.catalog.Capacity(ctx)
	}
	version := fmt.Sprintf("PostgreSQL %d.%d", d.server.Version/10000, d.server.Version%10000)
	if !d.try(err, "connection", version, "check DATABASE_URL, and that pg_hba.conf and the network let this host in") {
		return false
	} else if d.server.Version < 140000 {
		d.add(Fail, "version", version+" is too old", "upgrade to 14 or later")
		return false
	}
	if d.capture != nil {
		return true
	}
	d.expect(d.server.WALLevel == "logical", Fail, "wal_level", d.server.WALLevel, "ALTER SYSTEM SET wal_level = logical; then restart PostgreSQL, or set CDC_SOURCE=trigger")

	const direct = "point DATABASE_URL at the server's direct host"
	remedy := fmt.Sprintf("ALTER ROLE %s REPLICATION; on RDS, GRANT rds_replication TO %[1]s;", d.role())
	if d.conn, err = d.connect(ctx); err == nil {
		defer d.conn.Close()
	} else if postgres.HasCode(err, postgres.TooManyConnections) {
		remedy = "raise max_wal_senders, and restart PostgreSQL"
	} else if d.capacity.Pooled || postgres.HasCode(err, postgres.SyntaxError) {
		remedy = direct
	}
	d.try(err, "replication", fmt.Sprintf("role %s may open a replication connection", d.role()), remedy)
	if d.capacity.Pooled {
		d.add(Warn, "pooler", "a pooler or proxy is in the way; most carry no replication", direct)
	}
	if d.server.AwaitsRelay {
		d.add(Fail, "synchronous standby", "synchronous_standby_names matches the relay, so commits may count it as a replica",
			"ALTER SYSTEM SET synchronous_standby_names = '<your standbys>'; SELECT pg_reload_conf();")
	}
	if d.capacity.Outruns {
		d.add(Warn, "failover", "sinks can get changes that a standby lacks, which makes its promotion a gap",
			"ALTER SYSTEM SET synchronized_standby_slots = '<the standbys'' slots>'; SELECT pg_reload_conf();")
	}
	timeout := d.server.SenderTimeout
	d.expect(timeout == 0 || timeout >= 5*time.Second, Warn, "wal_sender_timeout",
		fmt.Sprintf("%s; status goes every %s, also while a sink is slow", timeout, d.statusInterval()),
		"ALTER SYSTEM SET wal_sender_timeout = '60s'; SELECT pg_reload_conf();")
	d.expect(d.capacity.KeepLimit != "-1", Warn, "WAL retention",
		strings.Replace("a slot may keep "+d.capacity.KeepLimit, "-1", "any amount, so a stopped relay can fill the disk", 1),
		"ALTER SYSTEM SET max_slot_wal_keep_size = '<what the disk can spare>'; SELECT pg_reload_conf();")
	if d.config.Source == PGOutput {
		d.checkPublication(ctx)
	} else {
		d.publications = catalog.Everything(d.server)
		d.tryPlugin(ctx)
	}
	d.checkSlots(ctx)
	return true
}

func (d *diagnosis) role() string { return pgx.Identifier{d.capacity.Role}.Sanitize() }

// tryPlugin starts a stream on a temporary slot, since only the plugin knows its version.
func (d *diagnosis) tryPlugin(ctx context.Context) {
	kind := d.config.Source
	if err := d.checkEncoding(); err != nil {
		d.try(err, "plugin", "", "set CDC_SOURCE=pgoutput")
	}
	if kind == Decoderbufs {
		d.try(d.catalog.CreateMarkTable(ctx), "marks", "the table walrelay.marks can be made", "CREATE SCHEMA walrelay AUTHORIZATION "+d.role()+";")
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := d.connect(ctx)
	old := false
	if err == nil {
		defer conn.Close()
		slot := fmt.Sprint("walrelay_doctor_", conn.PID)
		if err = conn.CreateTemporarySlot(ctx, slot, string(kind)); err == nil {
			old, err = conn.Start(ctx, slot, string(kind), kind.options(nil), 0)
		}
		conn.Close()
		d.catalog.AwaitSlotGone(ctx, slot)
	}
	if err != nil && !errors.Is(err, catalog.ErrNoPlugin) {
		d.add(Warn, "plugin", "could not be tried: "+err.Error(), "run this again with a slot free, and no transaction left open")
	} else if d.try(err, "plugin", string(kind)+" loads", "do that, or set CDC_SOURCE=pgoutput") && kind.shortcoming(old) != "" {
		d.add(Warn, "plugin", kind.shortcoming(old), "use CDC_SOURCE=pgoutput if your tables meet this")
	}
}

func (d *diagnosis) checkPublication(ctx context.Context) {
	var err error
	name := d.config.Publication
	d.publications, err = d.readPublications(ctx)
	detail := fmt.Sprintf("%q exists", name)
	switch {
	case err != nil || len(d.publications) > 0:
	case d.config.RequirePublication:
		err = fmt.Errorf("%q does not exist, and CDC_AUTO_CREATE_PUBLICATION is false", name)
	default:
		detail, err = fmt.Sprintf("%q will be created", name), d.publisher.Create(ctx, d.server)
	}
	d.try(err, "publication", detail, fmt.Sprintf("CREATE PUBLICATION %s FOR TABLE <tables> WITH (publish_via_partition_root = true); "+
		"`relay grants` writes it out", pgx.Identifier{name}.Sanitize()))
}

func (d *diagnosis) checkSlots(ctx context.Context) {
	name := d.config.Slot
	slot, err := d.catalog.Slot(ctx, name)
	if err == nil {
		err = d.checkPlugin(slot)
	}
	if err == nil && d.checkpoint.Source != nil && d.conn != nil {
		d.identify(d.publications)
		err = cmp.Or(d.checkContinuity(ctx, d.checkpoint, slot), checkNoLastingGap(d.checkpoint))
	}
	if err == nil && slot != nil {
		err = cmp.Or(d.checkSlot(slot), d.checkNotAhead(d.checkpoint, slot))
	}
	neededSlots, neededSenders := 0, 1
	switch gap, isGap := errors.AsType[*gapError](err); {
	case isGap:
		d.add(Fail, "slot", "changes may have been missed: "+gap.Cause, "if the settings are right, "+acceptRemedy)
	case errors.Is(err, ErrStandby):
		neededSenders = 0
		d.add(OK, "slot", fmt.Sprintf("%q is in use; another relay would stand by", name), "")
	case err == nil && slot != nil && len(d.publications) == 0:
		d.add(Fail, "slot", fmt.Sprintf("%q is older than the publication will be, so it could never be read", name),
			fmt.Sprintf("check CDC_PUBLICATION_NAME, or SELECT pg_drop_replication_slot('%s');", name))
	case err != nil || slot != nil:
		d.try(err, "slot", fmt.Sprintf("%q exists, and keeps %s of WAL", name, d.capacity.IdleSlots[name]), "choose another CDC_SLOT_NAME")
	case d.config.RequireSlot:
		d.add(Fail, "slot", fmt.Sprintf("%q does not exist, and CDC_AUTO_CREATE_SLOT is false", name),
			fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', '%s');", name, string(d.config.Source)))
	default:
		neededSlots = 1
		d.add(OK, "slot", fmt.Sprintf("%q will be created", name), "")
	}
	d.checkFree("max_replication_slots", d.capacity.FreeSlots, neededSlots)
	d.checkFree("max_wal_senders", d.capacity.FreeSenders, neededSenders)
	for _, other := range slices.Sorted(maps.Keys(d.capacity.IdleSlots)) {
		if other != name {
			d.add(Warn, "idle slot", fmt.Sprintf("nothing reads %q, and it keeps %s of WAL", other, d.capacity.IdleSlots[other]),
				fmt.Sprintf("if it is abandoned: SELECT pg_drop_replication_slot('%s');", other))
		}
	}
}

// checkFree also wants one for each sink that may have to catch up alone.
func (d *diagnosis) checkFree(setting string, free, needed int) {
	wanted, severity := needed, Warn
	if len(d.lanes) > 1 {
		wanted += len(d.lanes)
	}
	if free < needed {
		severity = Fail
	}
	d.expect(free >= wanted, severity, setting, fmt.Sprintf("%d free, %d wanted", free, wanted),
		fmt.Sprintf("ALTER SYSTEM SET %s = <%d more>; then restart PostgreSQL", setting, wanted-free))
}
