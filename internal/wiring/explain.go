package wiring

import (
	"context"
	"fmt"

	"github.com/walrelay/walrelay/internal/sinkconfig"
	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/relay/explain"
)

// OtherRules is a sink YAML to preview.
type OtherRules struct {
	// Name is what its errors call it.
	Name string
	YAML []byte
	// MayReadVariables is set for a file of the user's own. Rules from anywhere else must not learn the relay's secrets.
	MayReadVariables bool
}

// Explain is Relay.Explain in the programs' words. other may be nil.
func (p *Program) Explain(ctx context.Context, table string, key []string, other *OtherRules) (*explain.Report, error) {
	preview, err := p.readPreview(ctx, other)
	if err != nil {
		return nil, &explain.RequestError{Problem: err.Error()}
	}
	report, err := p.spare.Explain(ctx, explain.Request{Table: table, Key: key, Rules: preview.Rules})
	if err != nil {
		return nil, err
	}
	report.Notes = append(report.Notes, preview.Notes...)
	rewordAll(report.Notes)
	for i := range report.Sinks {
		sink := &report.Sinks[i]
		reword(&sink.Outcome)
		if sink.Preview != nil {
			reword(&sink.Preview.Outcome)
		}
		if sink.Document != nil {
			sink.Document.Error = wording.Text(sink.Document.Error)
		}
		for j := range sink.DeadLetters {
			sink.DeadLetters[j].Error = wording.Text(sink.DeadLetters[j].Error)
		}
	}
	return report, nil
}

func (p *Program) readPreview(ctx context.Context, other *OtherRules) (sinkconfig.Preview, error) {
	if other == nil {
		return sinkconfig.Preview{}, nil
	}
	lookUp := func(name string) (string, bool, error) {
		if !other.MayReadVariables {
			return "", false, fmt.Errorf("these rules may not read variables: write the value in place of ${%s}", name)
		}
		return p.secrets.LookUp(ctx, name)
	}
	sinks := p.sinks.Sinks
	if p.fallsBack() {
		sinks = []sinkconfig.Sink{p.sinks.Fallback}
	}
	return sinkconfig.ReadPreview(sinkconfig.Input{Settings: p.Settings, LookUp: lookUp}, sinks, other.Name, other.YAML)
}

func reword(outcome *explain.Outcome) {
	outcome.Why = wording.Text(outcome.Why)
	outcome.Error = wording.Text(outcome.Error)
	rewordAll(outcome.Notes)
}

func rewordAll(texts []string) {
	for i, text := range texts {
		texts[i] = wording.Text(text)
	}
}

// TailSink is Relay.TailSink in the programs' words.
func (p *Program) TailSink(ctx context.Context, tail relay.SinkTail) error {
	show := tail.Show
	tail.Show = func(m explain.Message) error {
		m.Notice = wording.Text(m.Notice)
		return show(m)
	}
	return p.spare.TailSink(ctx, tail)
}
