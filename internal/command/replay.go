package command

type replayCommand struct{}
