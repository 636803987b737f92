package change

// Context is what an application has said about its transaction, such as who made the request.
// It is never modified, and the events that it covers share it.
type Context struct {
	// JSON is one JSON value, on one line.
	JSON []byte
	// TraceParent and TraceState are the W3C trace context in JSON, fit to be headers. Each is "" if it is missing or not valid.
	TraceParent, TraceState string
}
