package settings

import (
	"cmp"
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
		if arn := variables[name+arnSuffix]; arn == "" {
			continue
		} else if name == "PGPASSWORD" { // the driver looks in the real environment
			var password string
			password, err = fetch(ctx, arn)
			err = cmp.Or(err, os.Setenv(name, password))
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
