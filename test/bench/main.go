// Command bench measures the relay on real servers, each figure beside a
// baseline from the same run. docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

var (
	rows = flag.Int("rows", 1_000_000, "rows in each backlog")
	runs = flag.Int("runs", 3, "runs of each measurement; the median is printed")
	only = flag.String("only", "", "run the scenarios that match this regular expression")

	programsFolder = flag.String("programs", "", "measure the programs in this folder, and not a release build of this source tree")
)

var scenarios = []struct {
	name string
	run  func(*bench)
}{
	{"streams", streamsCatchUp},
	{"one-transaction", oneTransaction},
	{"tpc-b", tpcbCatchUp},
	{"redis-down", redisDown},
	{"latency", latency},
	{"transforms", transforms},
	{"eight-sinks", eightSinks},
	{"jetstream", jetStream},
	{"redisjson", redisJSON},
	{"cache", cache},
	{"postgres", postgresCopy},
	{"kafka", kafkaTopic},
	{"meilisearch", meilisearch},
	{"opensearch", openSearch},
	{"webhooks", webhooks},
	{"webhook-batches", webhookBatches},
	{"isolation", isolation},
	{"backfill", backfill},
	{"backfill-live", backfillLive},
	{"verify", verify},
	{"joined-load", joinedLoad},
	{"joined-latency", joinedLatency},
	{"joined-fan-out", joinedFanOut},
	{"tenants-backfill", tenantsBackfill},
	{"tenants-start", tenantsStart},
	{"wal2json", pluginCatchUp("wal2json",
		"format-version=2", "include-xids=1", "include-timestamp=1", "include-lsn=1", "include-type-oids=1")},
	{"decoderbufs", pluginCatchUp("decoderbufs")},
	{"trigger-drain", triggerDrain},
	{"trigger-writes", triggerWrites},
	{"idle", idle},
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	selected, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	root := &bench{}
	defer root.close()
	root.programs = programsToMeasure(root)

	fmt.Printf("%d rows, median of %d runs, %d cores\n", *rows, *runs, runtime.NumCPU())
	for _, scenario := range scenarios {
		if selected.MatchString(scenario.name) {
			fmt.Printf("\n%s\n", scenario.name)
			root.within(scenario.run)
		}
	}
}

// programsToMeasure returns the folder that the flag names, or else builds the programs as a release does.
func programsToMeasure(b *bench) harness.Programs {
	if *programsFolder == "" {
		folder := testserver.TempDir(b)
		if output, err := exec.Command("scripts/build", folder).CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, output)
		}
		return harness.Programs(folder)
	}
	// Each program runs in a folder of its own, so the path must be absolute.
	folder, err := filepath.Abs(*programsFolder)
	testserver.Must(b, err)
	for _, program := range []string{"relay", "backfill-job"} {
		if _, err := exec.LookPath(filepath.Join(folder, program)); err != nil {
			b.Fatalf("-programs must name a folder that scripts/build has filled: %v", err)
		}
	}
	return harness.Programs(folder)
}

// bench stands in for a test, so that the test servers can be used.
type bench struct {
	programs  harness.Programs
	parent    *bench
	cleanups  []func()
	processes []*testserver.Process
}

var _ testserver.T = (*bench)(nil)

func (b *bench) Helper()          {}
func (b *bench) Cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

func (b *bench) Fatalf(format string, args ...any) {
	log.Printf(format, args...)
	for ; b != nil; b = b.parent {
		b.close()
	}
	os.Exit(1)
}

func (b *bench) close() {
	cleanups := b.cleanups
	b.cleanups = nil
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

// within runs do, then stops whatever it started.
func (b *bench) within(do func(*bench)) {
	inner := &bench{programs: b.programs, parent: b}
	defer inner.close()
	do(inner)
}
