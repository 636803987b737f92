package launcher

import (
	"context"
	"fmt"

	"github.com/walrelay/walrelay/internal/awsapi"
)

// ECS runs each job as a Fargate task.
type ECS awsapi.FargateTask

// Dispatch starts nothing twice for one id.
func (e ECS) Dispatch(ctx context.Context, id string, jobs int) (err error) {
	for started := 0; err == nil && started < jobs; started += awsapi.MostTasks {
		err = awsapi.FargateTask(e).Run(ctx, fmt.Sprint("walrelay-", id, "-", started), min(jobs-started, awsapi.MostTasks))
	}
	return err
}

// Lambda names the function that runs each job.
type Lambda string

// Dispatch has no use for the id: Lambda cannot recognize a repeat.
func (l Lambda) Dispatch(ctx context.Context, _ string, jobs int) (err error) {
	for ; err == nil && jobs > 0; jobs-- {
		err = awsapi.Invoke(ctx, string(l))
	}
	return err
}
