# For the chart, beside your other values. The tag is the one that you built and pushed.
executor:
  image: {repository: registry.example.com/agents/own-image, tag: 0.1.0}
  files: [/app/shipping.py]
