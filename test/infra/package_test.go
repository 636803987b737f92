//go:build infra

package infra

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

func lambdaZip(program string) string {
	return filepath.Join(release, fmt.Sprintf("%s_%s_lambda_%s.zip", program, version, runtime.GOARCH))
}

// unzipped returns the folder of a Lambda zip's bootstrap.
func (s *shell) unzipped(program string) harness.Programs {
	s.run("unzip -d", program, lambdaZip(program))
	return harness.Programs(filepath.Join(s.dir, program))
}

func TestReleaseIsStampedAndSummed(t *testing.T) {
	sh := newShell(t)
	sh.dir = release
	require.Equal(t, "files with the right sum", strings.Count(sh.run("sha256sum -c SHA256SUMS"), ": OK"), 3)
	for _, program := range []string{"relay", "backfill-job", "dlq-handler"} {
		require.Equal(t, "the version", runProgram(t, nil, []string{program, "--version"}, 0), program+" "+version+"\n")
		require.Equal(t, "the archive's version", sh.run(filepath.Join(string(archived), program), "--version"), program+" "+version)
	}
}

func TestGoInstallFromAClone(t *testing.T) {
	sh, s := newShell(t), newShop(t)
	sh.run("git clone -q file://" + root + " clone")
	sh.env = []string{"GOBIN=" + sh.dir}
	sh.run("go install -C clone ./cmd/...")
	sh.run("rm -rf clone")
	harness.Programs(sh.dir).StartRelay(t, s.secrets())
	s.requireStreaming()
}

func TestComposeFileHasValidSettings(t *testing.T) {
	type service struct{ Environment harness.Env }
	config := newShell(t).run("docker-compose -f " + root + "/compose.yaml config --format json")
	compose := require.JSON[struct{ Services map[string]service }](t, config)
	runProgram(t, compose.Services["relay"].Environment, []string{"relay", "validate"}, 0)
}

func TestImageStreamsAChange(t *testing.T) {
	sh, s := newShell(t), newShop(t)
	buildah := fmt.Sprintf("buildah --root %s/store --runroot %[1]s/run --storage-driver vfs ", sh.dir)
	// No base image can be had here, so a folder stands in for the stage that runs scripts/build.
	sh.run(buildah + "bud --isolation chroot --pull-never --format docker --build-context build=" + imageStage + " -t walrelay " + root)
	sh.run(buildah + "push walrelay oci-archive:image.tar")
	archive, err := os.Stat(sh.dir + "/image.tar")
	testserver.Must(t, err)
	t.Logf("the image has %.1f MiB compressed", float64(archive.Size())/(1<<20))
	require.Equal(t, "the image has at most 22 MiB", archive.Size() <= 22<<20, true)

	config := require.JSON[struct {
		Docker struct {
			Config struct {
				User        string
				Entrypoint  []string
				Healthcheck struct{ Test []string }
			}
		}
	}](t, sh.run(buildah+"inspect --type image walrelay")).Docker.Config
	require.Equal(t, "the user", config.User, "65532:65532")
	container := sh.run(buildah + "from --pull-never walrelay")
	files := sh.run(buildah + "mount " + container)
	require.Equal(t, "the files", sh.run("sh -c", `cd "$0"; find . ! -type d | sort | xargs`, files),
		"./etc/ssl/certs/ca-certificates.crt ./usr/local/bin/backfill-job ./usr/local/bin/dlq-handler ./usr/local/bin/relay")
	require.Equal(t, "the binaries", sh.run("find", files+"/usr", "-type", "f", "-printf", "%f"), "relay")
	// With -L a link has the permissions of the file behind it.
	writable := sh.run("find -L", files, "!", "-user", "root", "-o", "-perm", "-o+w", "-printf", "%P")
	require.Equal(t, "what the user can write to", writable, "tmp")

	run := buildah + "run --isolation chroot"
	for name, value := range s.secrets().With("HTTP_HOST", "127.0.0.1", "HTTP_PORT", fmt.Sprint(testserver.FreePort(t))) {
		run += " --env " + name + "=" + value
	}
	run += " " + container + " --"
	_, err = sh.try(run, config.Healthcheck.Test[1:]...)
	require.Contains(t, fmt.Sprint(err), "connection refused")
	relay := testserver.Start(t, sh.command(run, config.Entrypoint...))
	defer relay.Stop(syscall.SIGTERM)
	s.requireStreaming()
	sh.run(run, config.Healthcheck.Test[1:]...)
	require.Contains(t, sh.run(run, "backfill-job", "status"), "public.products")
	require.Contains(t, sh.run(run, "dlq-handler", "retry", "--due"), "Retried 0")
}

func TestLambdaLauncherAgainstTheEmulator(t *testing.T) {
	sh, s := newShell(t), newShop(t)
	job := sh.unzipped("backfill-job").StartFunction(t, s.secrets(), "bootstrap")
	archived.StartRelay(t, s.secrets().With(lambdaLauncher(job)...))
	s.requireStreaming()
}

func TestFunctionsRunFromTheImage(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	job := programs.StartFunction(t, s.secrets(), "backfill-job")
	programs.StartRelay(t, s.secrets().With(lambdaLauncher(job)...))
	s.requireStreaming()
	handler := programs.StartFunction(t, s.secrets(), "dlq-handler")
	require.Contains(t, handler.Invoke(`{"action":"retry","due":true}`), `"retried":0`)
}

// lambdaLauncher returns the settings that make a relay hand its backfills to an emulated function.
func lambdaLauncher(job harness.Function) []string {
	return append(testserver.AWSEnv(job.URL), "CDC_BACKFILL_LAUNCHER", "lambda", "CDC_BACKFILL_LAMBDA_FUNCTION", "function")
}
