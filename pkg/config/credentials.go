package config

// Credentials are a secret file that needs no path. The fields are those of File.
type Credentials struct {
	Content string `json:"content,omitzero"`
	From    string `json:"from,omitzero"`
	Digest  string `json:"digest,omitzero"`
}

// File returns the credentials as the secret file that they are delivered as.
func (c Credentials) File() File {
	return File{Content: c.Content, From: c.From, Digest: c.Digest, Secret: true}
}

// stored returns a digest in place of the credentials. c may be nil.
func (c *Credentials) stored() *Credentials {
	if c == nil {
		return nil
	}
	return &Credentials{Digest: c.File().Sum()}
}

// loadCredentials leaves credentials as their digest, or as their text in its canonical form. They may be nil.
// A problem names their file, and never quotes them.
func (p *parser) loadCredentials(field string, credentials *Credentials, canonical func(string) (string, error)) {
	if credentials == nil {
		return
	}
	before, file := len(p.problems), credentials.File()
	if p.loadFile(field, &file); len(p.problems) > before || file.Content == "" {
		return
	}
	text, problem := cleanText([]byte(file.Content))
	if problem != nil {
		p.fail(field, credentials.From, "%s", problem.Message)
		return
	}
	content, err := canonical(string(text))
	if err != nil {
		p.fail(field, credentials.From, "%v", err)
		return
	}
	*credentials = Credentials{Content: content}
}
