package route

import (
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
	sent := sentNames(table, lineage, steps)
	kept := map[string]rules.Mask{}
	for name, masks := range masksIn(r.currentSteps(table, lineage, inJoin)) {
		staysHidden := slices.Equal(previewed[name], masks) || slices.ContainsFunc(previewed[name], showsNothing)
		if staysHidden || len(hidingNothing([]string{name}, sent)) > 0 {
			continue
		}
		kept[name] = rules.Redact // That shows no more than any series of masks does.
		if len(masks) == 1 {
			kept[name] = masks[0]
		}
		r.keptMasks.Store(table.String()+"."+name, table.TableName)
	}
	if len(kept) == 0 {
		return steps
	}
	step, _ := transform.NewStep(rules.Transform{Masks: kept}, r.HMACKey) // These masks are in use, so they are valid.
	return append(slices.Clip(steps), step)
}

func showsNothing(mask rules.Mask) bool {
	return mask == rules.Redact || mask == rules.Null || mask == rules.HMAC256
}

// sentNames lists every name that the rules know a column by, for each column that the steps keep.
func sentNames(table *change.Table, lineage Lineage, steps []*transform.Step) (names []string) {
	aliases := lineage.ruleNames(table)
	for _, origin := range transform.Compile(table, aliases, steps...).Origins {
		names = append(names, origin.Name)
		names = append(names, aliases[origin.Index]...)
	}
	return names
}

// masksIn lists the masks of each column or path, in order.
// It takes a drop for a redaction, which shows only that the column would be sent.
func masksIn(steps []*transform.Step) map[string][]rules.Mask {
	masks := map[string][]rules.Mask{}
	for _, step := range steps {
		if step == nil {
			continue
		}
		for name, mask := range step.Masks {
			masks[name] = slices.Compact(append(masks[name], mask))
		}
		for _, name := range step.Drop {
			masks[name] = []rules.Mask{rules.Redact}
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
