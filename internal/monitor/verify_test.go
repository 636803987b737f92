package monitor

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/pkg/relay"
)

func TestOneVerificationRunsAtATimeAndEndsWithTheRelay(t *testing.T) {
	v := newVerifier(func(ctx context.Context, _ relay.Verification) ([]relay.Finding, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	first, err := v.start("search", false)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := v.start("search", false); err != nil || !again.StartedAt.Equal(first.StartedAt) {
		t.Errorf("the same request again gave %+v, %v", again, err)
	}
	for sink, repair := range map[string]bool{"search": true, "cache": false} {
		if _, err := v.start(sink, repair); err == nil || !strings.Contains(err.Error(), "sink search is being verified") {
			t.Errorf("another request, for %s, gave %v", sink, err)
		}
	}
	if v.cancel("cache") {
		t.Error("canceling another sink's verification ended this one")
	}

	v.close()
	if result := v.result("search"); result.EndedAt.IsZero() || result.Error != errStopping.Error() {
		t.Errorf("after closing, the result is %+v", result)
	}
	if _, err := v.start("search", false); !errors.Is(err, errStopping) {
		t.Errorf("starting after closing gave %v", err)
	}
}
