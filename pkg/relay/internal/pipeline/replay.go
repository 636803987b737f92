package pipeline

import "fmt"

// CheckReplays returns why the destination cannot be given a replay, or nil.
func (d *Destination) CheckReplays() error {
	if d.Sink.KeepsDocuments() {
		return fmt.Errorf("sink %s keeps documents, which old changes would put out of date: "+
			"to send it the rows as they are now, run `relay backfill run --all --sink %[1]s`", d.Name)
	}
	if err := d.Sink.CheckReplays(); err != nil {
		return fmt.Errorf("sink %s cannot be given a replay, because %w", d.Name, err)
	}
	return nil
}
