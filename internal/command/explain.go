package command

import (
	"context"
	"fmt"

	"github.com/walrelay/walrelay/internal/cli"
	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/internal/yamlfile"
)

type explainCommand struct {
	Table string   `arg:"" help:"The table, as schema.table or a name in public."`
	Key   []string `arg:"" optional:"" sep:"none" help:"A value for each column of its key. Put -- before one that starts with a dash."`
	Rules string   `placeholder:"FILE" help:"Also show what the rules in this sink YAML would make of the row."`
	JSON  bool     `help:"Print JSON."`
}

func (c explainCommand) Run(ctx context.Context, program *wiring.Program) error {
	var other *wiring.OtherRules
	if c.Rules != "" {
		content, err := yamlfile.Read(c.Rules)
		if err != nil {
			return fmt.Errorf("--rules: %w", err)
		}
		other = &wiring.OtherRules{Name: c.Rules, YAML: content, MayReadVariables: true}
	}
	report, err := program.Explain(ctx, c.Table, c.Key, other)
	if err != nil {
		return err
	}
	if c.JSON {
		return cli.PrintJSON(report)
	}
	text := &explanationText{rulesFile: c.Rules}
	text.addReport(report)
	_, err = fmt.Print(text.lines.String())
	return err
}
