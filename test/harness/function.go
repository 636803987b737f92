package harness

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"

	"github.com/walrelay/walrelay/internal/testserver"
)

// Function is a program under AWS's Lambda emulator, which takes one invocation at a time.
type Function struct {
	URL string
	t   testserver.T
}

// StartFunction waits until the emulator listens.
func (p Programs) StartFunction(t testserver.T, env Env, program string) Function {
	invoke, api := fmt.Sprint("127.0.0.1:", testserver.FreePort(t)), fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	handler := p.Command(t, env.With("AWS_EC2_METADATA_DISABLED", "true"), program)
	cmd := exec.Command("aws-lambda-rie", "--runtime-interface-emulator-address", invoke, "--runtime-api-address", api, handler.Path)
	cmd.Env, cmd.Dir = handler.Env, handler.Dir
	emulator := testserver.Start(t, cmd)
	t.Cleanup(func() { emulator.Stop(syscall.SIGTERM) })
	emulator.Await(func() error {
		conn, err := net.Dial("tcp", invoke)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	return Function{"http://" + invoke, t}
}

// Invoke returns the function's answer.
func (f Function) Invoke(payload string) string {
	f.t.Helper()
	response, err := http.Post(f.URL+"/2015-03-31/functions/function/invocations", "application/json", strings.NewReader(payload))
	testserver.Must(f.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testserver.Must(f.t, err)
	return string(body)
}
