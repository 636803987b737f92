package settings

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"
)

const arnSuffix = "_SECRET_ARN"

// A function's whole environment has 4 kB, which the sink YAML may exceed.
func isFetchable(field reflect.StructField) bool {
	return isSecret(field) || nameOf(field) == "SINK_CONFIG"
}

// FetchSecrets sets each variable that has a NAME_SECRET_ARN.
func FetchSecrets(variables map[string]string, fetch func(ctx context.Context, arn string) (string, error)) (problems error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	for field := range reflect.TypeFor[Settings]().Fields() {
		name := nameOf(field)
		var err error
		if arn := variables[name+arnSuffix]; arn == "" || !isFetchable(field) {
			continue
		} else if variables[name]+variables[name+"_FILE"] != "" {
			err = fmt.Errorf("%s or its file is set too: keep one of them", name)
		} else {
			variables[name], err = fetch(ctx, arn)
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s%s: %w", name, arnSuffix, err))
		}
	}
	return problems
}
