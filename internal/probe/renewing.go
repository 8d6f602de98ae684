package probe

import (
	"io/fs"
	"net/http"
	"os"
	"sync"
)

// renewing leaves its connections when the client's certificate is replaced. An API server checks the certificate of
// the handshake again for each request, so a connection that is never idle would be refused from the day that it expires.
type renewing struct {
	trust Trust

	mutex   sync.Mutex
	current *http.Transport
	// file is nil if there was no certificate.
	file fs.FileInfo
}

func (r *renewing) RoundTrip(request *http.Request) (*http.Response, error) {
	return r.transport().RoundTrip(request)
}

func (r *renewing) CloseIdleConnections() { r.transport().CloseIdleConnections() }

func (r *renewing) transport() *http.Transport {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	file, _ := os.Stat(r.trust.Client)
	same := file == nil && r.file == nil || file != nil && r.file != nil && os.SameFile(file, r.file) && file.ModTime().Equal(r.file.ModTime())
	if r.current != nil && same {
		return r.current
	}
	if r.current != nil {
		// Requests that are under way finish.
		r.current.CloseIdleConnections()
	}
	r.current, r.file = newTransport(r.trust), file
	return r.current
}
