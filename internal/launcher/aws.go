package launcher

import (
	"context"
	"fmt"

	"github.com/walrelay/walrelay/internal/awsapi"
)

// ECS runs each job as a Fargate task.
type ECS awsapi.FargateTask

// Dispatch starts nothing twice for one id.
func (e ECS) Dispatch(ctx context.Context, id string, jobs int) (started int, err error) {
	for first := 0; err == nil && first < jobs; first += awsapi.MostTasks {
		var n int
		n, err = awsapi.FargateTask(e).Run(ctx, fmt.Sprint("walrelay-", id, "-", first), min(jobs-first, awsapi.MostTasks))
		started += n
	}
	return started, err
}

// Lambda names the function that runs each job.
type Lambda string

// Dispatch has no use for the id: Lambda cannot recognize a repeat.
func (l Lambda) Dispatch(ctx context.Context, _ string, jobs int) (started int, err error) {
	for ; started < jobs; started++ {
		if err := awsapi.Invoke(ctx, string(l)); err != nil {
			return started, err
		}
	}
	return started, nil
}
