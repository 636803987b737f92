package route

import (
	"maps"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// keepingMasks adds a last step to rules that are being previewed, which hides what they would show and the
// current rules mask or drop. Otherwise a preview would be a way around every mask.
func (r *Router) keepingMasks(table *change.Table, lineage Lineage, steps []*transform.Step, inJoin bool) []*transform.Step {
	if r.Current == nil {
		return steps
	}
	previewed := masksIn(steps)
	columns := lineage.everyName(table)
	kept := map[string]rules.Mask{}
	for name, mask := range masksIn(r.currentSteps(table, lineage, inJoin)) {
		isHidden := slices.Contains([]rules.Mask{mask, rules.Redact, rules.Null, rules.HMAC256}, previewed[name])
		if isHidden || len(hidingNothing([]string{name}, columns)) > 0 {
			continue
		}
		kept[name] = mask
		r.keptMasks.Store(table.String()+"."+name, table.TableName)
	}
	if len(kept) == 0 {
		return steps
	}
	step, _ := transform.NewStep(rules.Transform{Masks: kept}, r.HMACKey) // These masks are in use, so they are valid.
	return append(slices.Clip(steps), step)
}

// masksIn takes a drop for a redaction, which shows no more than that the column would be sent.
func masksIn(steps []*transform.Step) map[string]rules.Mask {
	masks := map[string]rules.Mask{}
	for _, step := range steps {
		if step == nil {
			continue
		}
		maps.Copy(masks, step.Masks)
		for _, name := range step.Drop {
			masks[name] = rules.Redact
		}
	}
	return masks
}

// currentSteps returns what hides a table's values today. That is the sink's own rules if it gets the table's rows, and else every sink's.
func (r *Router) currentSteps(table *change.Table, lineage Lineage, inJoin bool) (all []*transform.Step) {
	for _, current := range r.Current {
		takes := current.Takes(table.TableName)
		steps := current.stepsFor(table, lineage)
		ofJoins := current.joinStepsFor(table.TableName)
		if inJoin || !takes {
			steps = append(steps, ofJoins...)
		}
		if current.Name == r.Name && (takes || inJoin && len(ofJoins) > 0) {
			return steps
		}
		all = append(all, steps...)
	}
	return all
}

// joinStepsFor returns the step, or nil, of each join that may lead to a table.
func (r *Router) joinStepsFor(table change.TableName) (steps []*transform.Step) {
	for _, entry := range r.tables {
		for _, spec := range entry.joins.All() {
			if relatedName(table, spec.Table) == table {
				steps = append(steps, spec.Step)
			}
		}
	}
	return steps
}

// KeptMasks names the columns and paths, in a table and those joined to it, that a preview has hidden though its rules do not.
func (r *Router) KeptMasks(table change.TableName) (names []string) {
	concerned := append(r.Related(table), table)
	for name, owner := range r.keptMasks.Range {
		if slices.Contains(concerned, owner.(change.TableName)) {
			names = append(names, name.(string))
		}
	}
	slices.Sort(names)
	return names
}
