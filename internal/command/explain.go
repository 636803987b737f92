package command

type explainCommand struct{}
