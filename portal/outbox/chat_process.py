"""Posts one message through Apprise. The URL is a credential, so it comes on standard input."""

import json
import sys

import apprise


def main() -> int:
    job = json.load(sys.stdin)
    asset = apprise.AppriseAsset(
        app_id="Countersign", image_url_mask="", image_url_logo="", http_redirects=False
    )
    result = apprise.Apprise(job["url"], asset=asset).notify(job["text"], body_format="markdown")
    print(*(entry.message for entry in result.logs()))
    return 0 if result else 1


if __name__ == "__main__":
    sys.exit(main())
