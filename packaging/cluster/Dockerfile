# An agent, from the .deb: docker build --tag gleaner --file Dockerfile FOLDER_WITH_THE_DEB
# The base needs a glibc as new as that of the machine that built the package.
ARG BASE=debian:13-slim
FROM ${BASE}
RUN --mount=type=bind,target=/packages \
    dpkg --install /packages/gleaner_*.deb && install -d -m 700 -o 7420 -g 7420 /var/lib/gleaner
USER 7420:7420
ENV GLEANER_HOME=/var/lib/gleaner TMPDIR=/var/lib/gleaner
VOLUME /var/lib/gleaner
ENTRYPOINT ["gleaner"]
CMD ["agent", "--policy", "dedicated", "--wait"]
