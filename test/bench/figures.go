package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// figures collects each run's measurements, in the order first seen.
type figures struct {
	names  []string
	values map[string][]float64
	// cpu holds, for each figure that is a rate, each program's CPU seconds in each run.
	cpu map[string]map[string][]float64
}

// measure repeats run, and prints the medians of what it records.
func (b *bench) measure(run func(*bench, *figures)) *figures {
	f := &figures{values: map[string][]float64{}, cpu: map[string]map[string][]float64{}}
	for range *runs {
		b.within(func(b *bench) { run(b, f) })
	}
	for _, name := range f.names {
		format := "  %-44s %10.2f   runs: %.2f%s\n"
		if f.median(name) >= 1000 {
			format = "  %-44s %10.0f   runs: %.0f%s\n"
		}
		fmt.Printf(format, name, f.median(name), f.values[name], f.describeCPU(name))
	}
	return f
}

func (f *figures) record(name string, value float64) {
	if f.values[name] == nil {
		f.names = append(f.names, name)
	}
	f.values[name] = append(f.values[name], value)
}

// recordRate records a rate, with the CPU seconds that went into it.
func (f *figures) recordRate(name string, t timing) {
	f.record(name, t.rate)
	if f.cpu[name] == nil {
		f.cpu[name] = map[string][]float64{}
	}
	for program, seconds := range t.cpu {
		f.cpu[name][program] = append(f.cpu[name][program], seconds)
	}
}

// describeCPU leaves out the programs that were idle.
func (f *figures) describeCPU(name string) string {
	const idle = 0.05
	var busy []string
	for _, program := range slices.Sorted(maps.Keys(f.cpu[name])) {
		if seconds := percentile(f.cpu[name][program], 50); seconds >= idle {
			busy = append(busy, fmt.Sprintf("%s %.1f", program, seconds))
		}
	}
	if len(busy) == 0 {
		return ""
	}
	return "   CPU seconds: " + strings.Join(busy, ", ")
}

func (f *figures) median(name string) float64 { return percentile(f.values[name], 50) }

// ratio prints the median of one figure, divided by the lowest median among the baselines.
func (f *figures) ratio(label, name string, baselines ...string) {
	least := f.median(baselines[0])
	for _, baseline := range baselines {
		least = min(least, f.median(baseline))
	}
	fmt.Printf("  %-44s %10.2f\n", label, f.median(name)/least)
}

func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}
