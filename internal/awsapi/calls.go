package awsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
)

var (
	ecs            = service{"ecs", "AWS_ENDPOINT_URL_ECS"}
	lambda         = service{"lambda", "AWS_ENDPOINT_URL_LAMBDA"}
	secretsManager = service{"secretsmanager", "AWS_ENDPOINT_URL_SECRETS_MANAGER"}
)

// FargateTask says what to run, and where.
type FargateTask struct {
	Cluster, Definition     string
	Subnets, SecurityGroups []string
	PublicIP                bool
}

// MostTasks is how many one call of Run can start.
const MostTasks = 10

// Run starts tasks, unless a call with this token already has.
func (t FargateTask) Run(ctx context.Context, token string, count int) (started int, err error) {
	network := map[string]any{"subnets": t.Subnets, "securityGroups": append([]string{}, t.SecurityGroups...), "assignPublicIp": "DISABLED"}
	if t.PublicIP {
		network["assignPublicIp"] = "ENABLED"
	}
	var answer struct {
		Tasks    []struct{}
		Failures []struct{ Reason, Detail string }
	}
	err = jsonRPC(ecs, regionOf(t.Cluster), "AmazonEC2ContainerServiceV20141113.RunTask", map[string]any{
		"cluster": t.Cluster, "taskDefinition": t.Definition, "count": count, "launchType": "FARGATE", "clientToken": token,
		"startedBy": "walrelay", "networkConfiguration": map[string]any{"awsvpcConfiguration": network},
	}).send(ctx, &answer)
	if err == nil && len(answer.Failures) > 0 {
		err = fmt.Errorf("ECS did not start a task: %s %s", answer.Failures[0].Reason, answer.Failures[0].Detail)
	}
	return len(answer.Tasks), err
}

// Invoke queues an invocation of a function, with an empty payload.
func Invoke(ctx context.Context, function string) error {
	path := "/2015-03-31/functions/" + url.QueryEscape(function) + "/invocations"
	return request{lambda, regionOf(function), path, http.Header{"X-Amz-Invocation-Type": {"Event"}}, struct{}{}}.send(ctx, nil)
}

var secretReference = regexp.MustCompile(`^(arn:[^:]+:secretsmanager:[^:]+:\d+:secret:[^:]+)(?::([^:]*):([^:]*):([^:]*))?$`)

// Secret reads a secret's text. As for ECS, the ARN may be followed by :json-key:version-stage:version-id.
func Secret(ctx context.Context, reference string) (string, error) {
	parts := secretReference.FindStringSubmatch(reference)
	if parts == nil { // not quoted, in case it is the secret itself
		return "", errors.New("write a secret's whole ARN, with :KEY:: after it for one key of a JSON secret")
	}
	var answer struct{ SecretString string }
	err := jsonRPC(secretsManager, regionOf(reference), "secretsmanager.GetSecretValue", struct {
		ID           string `json:"SecretId"`
		VersionStage string `json:",omitempty"`
		Version      string `json:"VersionId,omitempty"`
	}{parts[1], parts[3], parts[4]}).send(ctx, &answer)
	text := answer.SecretString
	if key := parts[2]; key != "" {
		var keys map[string]any
		_ = json.Unmarshal([]byte(text), &keys) // its error could quote the secret
		text, _ = keys[key].(string)
	}
	if err == nil && text == "" {
		err = errors.New("the secret has no text, or none under that key")
	}
	return text, err
}
