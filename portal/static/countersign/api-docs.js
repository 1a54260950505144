const reference = document.getElementById("reference");
// With no validator, the page asks nothing of any other host.
SwaggerUIBundle({ domNode: reference, url: reference.dataset.document, deepLinking: true, validatorUrl: null });
