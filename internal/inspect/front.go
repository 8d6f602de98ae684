package inspect

// Front is what a node has made of the API's names and its endpoint.
type Front struct {
	// Shared and Declared are the names that the node has taken from the cluster, sorted: those of all API servers, and its own.
	Shared   []string `json:"shared"`
	Declared []string `json:"declared,omitempty"`
	// Stale says how the certificate that its API server shows differs from those, and Unknown why it could not be seen.
	Stale   string `json:"stale,omitempty"`
	Unknown string `json:"unknown,omitempty"`
	// Endpoint is the one through which a worker reaches the API.
	Endpoint string `json:"endpoint,omitempty"`
	// Refused says why a worker does not go the way that the cluster asks for, and Down why its endpoint fails it now.
	Refused string `json:"refused,omitempty"`
	Down    string `json:"down,omitempty"`
}
