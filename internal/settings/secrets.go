package settings

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"
)

const arnSuffix = "_SECRET_ARN"

// fetchable also has the sink YAML, which may exceed the 4 kB of a function's environment.
func fetchable() []string {
	names := []string{"PGPASSWORD", "SINK_CONFIG"}
	for field := range reflect.TypeFor[Settings]().Fields() {
		if isSecret(field) {
			names = append(names, nameOf(field))
		}
	}
	return names
}

// FetchSecrets sets each variable that has a NAME_SECRET_ARN.
func FetchSecrets(variables map[string]string, fetch func(ctx context.Context, arn string) (string, error)) (problems error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	for _, name := range fetchable() {
		var err error
		switch arn := variables[name+arnSuffix]; {
		case arn == "":
		case variables[name]+variables[name+"_FILE"] != "":
			err = fmt.Errorf("%s or its file is set too: keep one of them", name)
		default:
			if variables[name], err = fetch(ctx, arn); err == nil && name == "PGPASSWORD" { // the driver looks in the real environment
				err = os.Setenv(name, variables[name])
			}
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s%s: %w", name, arnSuffix, err))
		}
	}
	return problems
}
