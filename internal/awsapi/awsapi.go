// Package awsapi makes the three calls that the programs have for AWS. The SDK finds
// credentials and signs; the image has no room for its service clients.
package awsapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
)

// service has the names that one of AWS's goes by.
type service struct{ signingName, endpointVariable string }

// request is one POST. region is "" for the process's own.
type request struct {
	service
	region, path string
	header       http.Header
	body         any
}

func jsonRPC(s service, region, target string, body any) request {
	return request{s, region, "/", http.Header{"X-Amz-Target": {target}, "Content-Type": {"application/x-amz-json-1.1"}}, body}
}

// regionOf returns an ARN's region, or "" for a plain name.
func regionOf(resource string) string {
	if parts := strings.Split(resource, ":"); len(parts) > 5 && parts[0] == "arn" {
		return parts[3]
	}
	return ""
}

func (r request) url(account aws.Config) string {
	endpoint := fmt.Sprintf("https://%s.%s.amazonaws.com", r.signingName, r.region)
	if strings.HasPrefix(r.region, "cn-") {
		endpoint += ".cn"
	}
	if account.BaseEndpoint != nil {
		endpoint = *account.BaseEndpoint
	}
	return strings.TrimRight(cmp.Or(os.Getenv(r.endpointVariable), endpoint), "/") + r.path
}

// send decodes the answer, unless that is nil.
func (r request) send(ctx context.Context, answer any) error {
	account, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(awshttp.NewBuildableClient()))
	if err != nil {
		return fmt.Errorf("read the AWS settings: %w", err)
	} else if r.region = cmp.Or(r.region, account.Region); r.region == "" {
		return errors.New("the region is unknown: set AWS_REGION")
	}
	credentials, err := account.Credentials.Retrieve(ctx)
	if err != nil {
		return fmt.Errorf("find AWS credentials: %w", err)
	}
	body, _ := json.Marshal(r.body) // plain data
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url(account), bytes.NewReader(body))
	if err != nil {
		return err
	}
	post.Header, post.Close = r.header, true
	if err := v4.NewSigner().SignHTTP(ctx, credentials, post, fmt.Sprintf("%x", sha256.Sum256(body)), r.signingName, r.region, time.Now()); err != nil {
		return err
	}
	response, err := account.HTTPClient.Do(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	switch {
	case err != nil:
		return err
	case response.StatusCode/100 != 2:
		return refusal(response, content)
	case answer != nil && json.Unmarshal(content, answer) != nil:
		return fmt.Errorf("%s did not answer in JSON", post.URL.Host)
	}
	return nil
}

func refusal(response *http.Response, content []byte) error {
	var problem struct {
		Type    string `json:"__type"`
		Message string
	}
	_ = json.Unmarshal(content, &problem) // the status is enough
	kind, _, _ := strings.Cut(cmp.Or(problem.Type, response.Header.Get("X-Amzn-Errortype"), response.Status), ":")
	return fmt.Errorf("AWS answered %s", strings.TrimSpace(kind+" "+problem.Message))
}
