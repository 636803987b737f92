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
	}
}

func TestGoInstallFromAClone(t *testing.T) {
	sh, s := newShell(t), newShop(t)
	sh.run("git clone -q file://" + root + " clone")
	sh.env = []string{"GOBIN=" + sh.dir, "CGO_ENABLED=0", "GOFLAGS=-trimpath"} // as the release, to share its compiled packages
	sh.run("go install -C clone ./cmd/...")
	sh.run("rm -rf clone")
	harness.Programs(sh.dir).StartRelay(t, s.secrets())
	s.requireStreaming()
}

func TestComposeFileHasValidSettings(t *testing.T) {
	type service struct{ Environment harness.Env }
	compose := require.JSON[struct{ Services map[string]service }](t, newShell(t).run("docker-compose -f "+root+"/compose.yaml config --format json"))
	runProgram(t, compose.Services["relay"].Environment, []string{"relay", "validate"}, 0)
}

func TestImageStreamsAChange(t *testing.T) {
	sh, s := newShell(t), newShop(t)
	buildah := fmt.Sprintf("buildah --root %s/store --runroot %[1]s/run --storage-driver vfs ", sh.dir)
	// No base image can be had here, so a folder stands in for the stage that runs this script.
	sh.run(root+"/scripts/build --image", sh.dir+"/build/out")
	sh.run(buildah + "bud --isolation chroot --pull-never --format docker --build-context build=" + sh.dir + "/build -t walrelay " + root)
	sh.run(buildah + "push walrelay oci-archive:image.tar")
	archive, err := os.Stat(sh.dir + "/image.tar")
	testserver.Must(t, err)
	t.Logf("the image has %.1f MiB compressed", float64(archive.Size())/(1<<20))
	require.Equal(t, "the image is under 40 MiB", archive.Size() < 40<<20, true)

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
	require.Equal(t, "the files", sh.run("sh -c", `cd "$0"; find . -type f | sort | xargs`, files),
		"./etc/ssl/certs/ca-certificates.crt ./usr/local/bin/backfill-job ./usr/local/bin/dlq-handler ./usr/local/bin/relay")
	require.Equal(t, "what the user can write to", sh.run("find", files, "!", "-user", "root", "-o", "-perm", "-o+w", "-printf", "%P"), "tmp")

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
}

func TestLambdaLauncherAgainstTheEmulator(t *testing.T) {
	sh, s := newShell(t), newShop(t)
	job := sh.unzipped("backfill-job").StartFunction(t, s.secrets(), "bootstrap")
	programs.StartRelay(t, s.secrets().With(awsSettings(job.URL)...).With("CDC_BACKFILL_LAUNCHER", "lambda", "CDC_BACKFILL_LAMBDA_FUNCTION", "function"))
	s.requireStreaming()
}
