package testserver

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// nobody is the user that runs the servers when the tests run as root, which PostgreSQL refuses to be.
const nobody = 65534

// Postgres is a cluster of its own, with logical decoding and a database "app".
type Postgres struct {
	*Database
	Port int

	dir, bin string
	process  *Process
}

// NewPostgres starts a cluster. Each setting is a line of postgresql.conf.
// All such clusters are copies of one template, which is far quicker than initdb, so they share a system identifier.
func NewPostgres(t T, settings ...string) *Postgres {
	t.Helper()
	template.once.Do(func() {
		first := NewUnrelatedPostgres(t, "")
		first.Stop(Fast)
		template.files = readTree(t, first.data())
	})
	p := newCluster(t)
	for _, file := range template.files {
		path := filepath.Join(p.data(), file.name)
		if file.content == nil {
			Must(t, os.Mkdir(path, 0o700))
		} else {
			Must(t, os.WriteFile(path, file.content, 0o600))
		}
		p.own(path)
	}
	p.configure(settings...)
	p.Start()
	return p
}

var template struct {
	once  sync.Once
	files []treeFile
}

// treeFile is a folder if it has no content.
type treeFile struct {
	name    string
	content []byte
}

func readTree(t T, root string) (files []treeFile) {
	Must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			files = append(files, treeFile{name: name})
			return nil
		}
		content, err := os.ReadFile(filepath.Join(root, name))
		files = append(files, treeFile{name: name, content: content})
		return err
	}))
	return files
}

// NewUnrelatedPostgres starts a cluster with a system identifier of its own, from
// the programs in bin, or else on PATH.
func NewUnrelatedPostgres(t T, bin string, settings ...string) *Postgres {
	t.Helper()
	p := newCluster(t)
	p.bin = bin
	p.initialize()
	p.configure(settings...)
	p.Start()
	p.Use("postgres").Exec("CREATE DATABASE app")
	return p
}

// initialize runs initdb, with any further flags.
func (p *Postgres) initialize(flags ...string) {
	flags = append(flags, "-D", p.data(), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	p.run("initdb", flags...)
	p.configure(
		"listen_addresses = '127.0.0.1'", "unix_socket_directories = ''", "wal_level = logical", "fsync = off", "shared_buffers = 16MB")
}

// Upgrade runs pg_upgrade on a stopped cluster, with the programs of PostgreSQL 18 or later
// in bin. It returns the new cluster, which is stopped and has the same port. The old one stays usable.
func (p *Postgres) Upgrade(bin string) *Postgres {
	p.t.Helper()
	oldServer, err := exec.LookPath(filepath.Join(p.bin, "postgres"))
	Must(p.t, err)
	upgraded := newCluster(p.t)
	upgraded.bin = bin
	upgraded.Port = p.Port
	upgraded.URL = p.URL
	upgraded.initialize("--no-data-checksums")
	// Its servers listen only on sockets in the new cluster's folder.
	process := Start(p.t, upgraded.command("pg_upgrade",
		"-b", filepath.Dir(oldServer), "-d", p.data(), "-D", upgraded.data(), "-U", "postgres", "--no-sync"))
	if process.Wait() != 0 {
		p.t.Fatalf("pg_upgrade failed:\n%s%s", process.Stdout.String(), upgraded.restoreLogs())
	}
	return upgraded
}

// restoreLogs returns the ends of the logs in which pg_upgrade says why a database could not be restored.
func (p *Postgres) restoreLogs() (ends []byte) {
	paths, _ := filepath.Glob(filepath.Join(p.data(), "pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log")) // The pattern is valid.
	for _, path := range paths {
		content, err := os.ReadFile(path)
		Must(p.t, err)
		ends = append(ends, content[max(0, len(content)-1500):]...)
	}
	return ends
}

func newCluster(t T) *Postgres {
	p := &Postgres{Port: FreePort(t), dir: TempDir(t)}
	p.Database = &Database{t: t, URL: p.URLFor("postgres", "app")}
	p.own(p.dir)
	return p
}

// NewStandby starts a physical standby of p, which has none of its slots.
func (p *Postgres) NewStandby(settings ...string) *Postgres {
	standby := newCluster(p.t)
	standby.bin = p.bin
	standby.run("pg_basebackup", "-d", p.URL, "-D", standby.data(), "-R", "--checkpoint=fast", "--no-sync")
	standby.configure(settings...)
	standby.Start()
	return standby
}

// Clone returns a stopped copy of a stopped cluster, slots and all, as a disk snapshot would.
func (p *Postgres) Clone() *Postgres {
	clone := newCluster(p.t)
	clone.run("cp", "-Rp", p.data(), clone.data())
	clone.bin = p.bin
	clone.configure()
	return clone
}

// URLFor returns the URL of a role and database.
func (p *Postgres) URLFor(role, database string) string {
	return fmt.Sprintf("postgres://%s@%s/%s", role, address(p.Port), database)
}

// Use returns another of the cluster's databases.
func (p *Postgres) Use(database string) *Database {
	return &Database{t: p.t, URL: p.URLFor("postgres", database)}
}

// AllowPlugins lets slots use wal2json and decoderbufs, on the minor versions that keep a list of output plugins.
func (p *Postgres) AllowPlugins() {
	if p.Is(`SELECT current_setting('output_plugin_libraries', true) IS NOT NULL`) {
		p.Exec(`ALTER SYSTEM SET output_plugin_libraries = pgoutput, test_decoding, wal2json, decoderbufs`, `SELECT pg_reload_conf()`)
		p.Await(`SELECT current_setting('output_plugin_libraries') LIKE '%wal2json%'`)
	}
}

// Version returns the major version.
func (p *Postgres) Version() int {
	return p.Int("SELECT current_setting('server_version_num')::int / 10000")
}

// WriteFile writes a private file into the data directory.
func (p *Postgres) WriteFile(name string, content []byte) {
	path := filepath.Join(p.data(), name)
	Must(p.t, os.WriteFile(path, content, 0o600))
	p.own(path)
}

// Start starts a stopped cluster.
func (p *Postgres) Start() {
	p.t.Helper()
	process := Start(p.t, p.command("postgres", "-D", p.data()))
	p.process = process
	p.t.Cleanup(func() { process.Stop(syscall.SIGQUIT) }) // Unlike SIGKILL, this frees shared memory.
	process.Await(func() error {
		conn, err := pgx.Connect(context.Background(), p.URLFor("postgres", "postgres"))
		if err != nil {
			return err
		}
		return conn.Close(context.Background())
	})
}

// The ways to stop a cluster, as pg_ctl names them.
const (
	Smart     = syscall.SIGTERM
	Fast      = syscall.SIGINT
	Immediate = syscall.SIGQUIT
)

// Signal starts a shutdown, and does not wait for it.
func (p *Postgres) Signal(mode syscall.Signal) { p.process.Signal(mode) }

// Stop waits for the cluster to shut down.
func (p *Postgres) Stop(mode syscall.Signal) {
	p.t.Helper()
	p.process.Stop(mode)
}

func (p *Postgres) data() string { return filepath.Join(p.dir, "data") }

func (p *Postgres) configure(settings ...string) {
	conf, err := os.ReadFile(filepath.Join(p.data(), "postgresql.conf"))
	Must(p.t, err)
	settings = append(settings, "port = "+strconv.Itoa(p.Port), "")
	p.WriteFile("postgresql.conf", append(conf, strings.Join(settings, "\n")...))
}

// own hands a file to the user that runs the server.
func (p *Postgres) own(path string) {
	if os.Geteuid() == 0 {
		Must(p.t, os.Chown(path, nobody, nobody))
	}
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir = p.dir
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func (p *Postgres) run(program string, args ...string) {
	p.t.Helper()
	process := Start(p.t, p.command(program, args...))
	if process.Wait() != 0 {
		p.t.Fatalf("%s failed:\n%s", program, process.Stderr.String())
	}
}
