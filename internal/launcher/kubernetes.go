package launcher

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// Kubernetes makes a Job from a suspended CronJob's template, as kubectl create job --from does.
type Kubernetes struct {
	// Template names the CronJob, in this pod's namespace.
	Template string
	// Account is the folder with the service account's token, ca.crt and namespace.
	Account string
}

var errExists = errors.New("it exists")

// Dispatch names the Job after the id, so there is never a second one.
func (k Kubernetes) Dispatch(ctx context.Context, id string, jobs int) (started int, err error) {
	var template struct {
		Metadata struct{ UID string }
		Spec     struct {
			JobTemplate struct {
				Metadata struct{ Labels, Annotations map[string]string }
				Spec     map[string]any
			}
		}
	}
	if err := k.call(ctx, http.MethodGet, "cronjobs/"+url.PathEscape(k.Template), nil, &template); err != nil {
		return 0, err
	}
	job := template.Spec.JobTemplate
	if job.Spec == nil {
		return 0, fmt.Errorf("CronJob %q has no job template", k.Template)
	}
	job.Spec["parallelism"] = jobs
	body, _ := json.Marshal(map[string]any{ // plain data
		"apiVersion": "batch/v1", "kind": "Job", "spec": job.Spec,
		"metadata": map[string]any{
			"name": k.Template + "-" + id, "labels": job.Metadata.Labels, "annotations": job.Metadata.Annotations,
			// The Job then goes when the template does.
			"ownerReferences": []map[string]string{{"apiVersion": "batch/v1", "kind": "CronJob", "name": k.Template, "uid": template.Metadata.UID}},
		},
	})
	if err := k.call(ctx, http.MethodPost, "jobs", body, &struct{}{}); err != nil && !errors.Is(err, errExists) {
		return 0, err
	}
	return jobs, nil
}

// call reads the account each time, since its token is rotated.
func (k Kubernetes) call(ctx context.Context, method, resource string, body []byte, answer any) error {
	account := map[string]string{}
	for _, name := range []string{"token", "ca.crt", "namespace"} {
		content, err := os.ReadFile(filepath.Join(k.Account, name))
		if err != nil {
			return fmt.Errorf("%w: run the relay in a pod that mounts its service account", err)
		}
		account[name] = strings.TrimSpace(string(content))
	}
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	if host == "" {
		return errors.New("KUBERNETES_SERVICE_HOST is not set: run the relay in a pod")
	}
	target := fmt.Sprintf("https://%s/apis/batch/v1/namespaces/%s/%s", net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")), account["namespace"], resource)
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + account["token"]}, "Content-Type": {"application/json"}}
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM([]byte(account["ca.crt"]))
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority}, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("reach Kubernetes: %w", err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, 4<<20))
	if decoder.UseNumber(); response.StatusCode/100 == 2 {
		return decoder.Decode(answer)
	}
	var status struct{ Reason, Message string }
	if _ = decoder.Decode(&status); status.Reason == "AlreadyExists" {
		return errExists
	}
	return fmt.Errorf("the Kubernetes API answered %s: %s", response.Status, status.Message)
}
