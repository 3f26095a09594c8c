"""The `render` judge: what a page, a document, an image or a video shows to someone who looks at it."""
